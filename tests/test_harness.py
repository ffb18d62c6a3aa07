import asyncio
import contextvars
import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import proctor
from proctor import AgentOutput, CaseResult, EvalHarness, EvalReport, ProctorError, TestCase


def as_async(function):
    async def agent(given):
        return function(given)

    return agent


both_kinds = pytest.mark.parametrize("kind", [lambda function: function, as_async], ids=["sync", "async"])


def test_the_top_level_names():
    names = "Agent AgentOutput CaseResult EvalHarness EvalReport Interrupted LangChainAgent ProctorError Ranking"
    names += " Score Scorer TestCase ToolCall Trace Turn calibrate compare compare_agents current_fixture"
    names += " import_traces load_cases load_ranking load_run"
    names += " record_model_call record_retrieval record_tool_call rescore"
    assert proctor.__all__ == [getattr(proctor, name).__name__ for name in names.split()]


def test_leading_fields_can_be_given_by_position():
    case = TestCase("id", "in", "out", 3, "math", {"k": 1})
    assert (case.case_id, case.input_data, case.expected_output, case.max_steps, case.category) == (
        "id",
        "in",
        "out",
        3,
        "math",
    )
    assert (AgentOutput("x", 2, 30).tokens, AgentOutput("x").steps) == (30, 0)
    assert CaseResult("id", False, 0.0, None, 0, 0, 1.0, "boom").status == "error"
    assert EvalReport(1, 1, 0, 1.0, 1.0, 2.0, 30, 0.1, {}, []).total_cost_usd == 0.1


def test_chaining_returns_a_new_case():
    case = TestCase("a", "x")
    assert case.expect_tool_call("f").expect_output_not_contains("y").tools[0].name == "f"
    assert case == TestCase("a", "x")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TestCase("a"), "Case 'a': there is no input"),
        (lambda: TestCase("a", "x", max_steps="3"), "max_steps must be a whole number"),
        (lambda: TestCase("a", "x", timeout=0), "timeout must be a number above 0"),
        (lambda: TestCase("a", "x", contains=[""]), "none of them empty"),
        (lambda: TestCase("a", "x").expect_no_tools().expect_tool_call("f"), "contradicts"),
        (lambda: EvalHarness(str, concurency=2), "Did you mean 'concurrency'"),
        (lambda: EvalHarness(str, repeats=0), "repeats cannot be 0"),
        (lambda: EvalHarness(lambda one, two: 1), "must take the input"),
        (lambda: TestCase("a", "x", must_pass="no"), "must_pass cannot be 'no'"),
        (lambda: TestCase("a", "x", key_of_input=3), "key_of_input cannot be 3"),
        (lambda: TestCase("a", "x", scorers_folder=3), "scorers_folder cannot be 3"),
        (lambda: TestCase("a", "x", state=[]), "state cannot be"),
        (lambda: EvalHarness(lambda text: (yield text)), "yields"),
        (lambda: EvalHarness(3), "cannot be called"),
        (lambda: EvalHarness(str).run_suite([TestCase("a", 1), TestCase("a", 2)]), "Cases 1 and 2 share the id 'a'"),
        (lambda: EvalHarness(str).run_suite([{"id": "a"}]), "row 1: none of 'id' is the input"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ProctorError, match=message):
        build()


@both_kinds
def test_a_report_adds_up(kind):
    def agent(number):
        return AgentOutput(10 // number, steps=number, input_tokens=100, output_tokens=0, model="gpt-4o")

    cases = [TestCase(f"c{n}", n, 10, category="odd" if n % 2 else "even") for n in (1, 2, 0, 3)]
    report = EvalHarness(kind(agent), concurrency=3).run_suite(cases)
    assert [(each.case_id, each.status) for each in report.case_results] == [
        ("c1", "passed"), ("c2", "failed"), ("c0", "error"), ("c3", "failed"),
    ]  # fmt: skip
    assert (report.total_cases, report.passed, report.failed, report.errors) == (4, 1, 3, 1)
    assert (report.overall_pass_rate, report.avg_correctness, report.avg_steps) == (0.25, 0.25, 1.5)
    assert (report.total_tokens, report.total_cost_usd) == (300, pytest.approx(0.00075))
    assert report.by_category["odd"]["overall_pass_rate"] == report.by_category["odd"].overall_pass_rate == 0.5
    assert set(report.by_category["even"]) <= set(vars(report))
    assert not list(Path().iterdir())


def test_repeats():
    outcomes = {"steady": [1, 1, 1], "flaky": [1, 0, 1], "broken": [0, 0, 0]}
    report = EvalHarness(lambda name: outcomes[name].pop(0), repeats=3).run_suite(TestCase(n, n, 1) for n in outcomes)
    assert (report.total_cases, report.passed, report.failed, report.flaky, len(report.case_results)) == (3, 1, 2, 1, 9)
    assert [each.repeat for each in report.case_results[:4]] == [0, 1, 2, 0]
    assert report.overall_pass_rate == pytest.approx(5 / 9)
    assert report.pass_at_k == pytest.approx({1: 5 / 9, 2: 2 / 3, 3: 2 / 3})
    assert report.pass_hat_k == pytest.approx({1: 5 / 9, 2: 4 / 9, 3: 1 / 3})


def test_an_empty_suite_does_not_pass():
    report = EvalHarness(str).run_suite([])
    assert (report.total_cases, report.overall_pass_rate, report.exit_code) == (0, 0, 1)


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrency_is_reached_and_never_exceeded(is_async):
    inside, peak = set(), []
    threads, tasks = threading.Barrier(5), asyncio.Barrier(5)

    def sync(number):
        inside.add(number)
        peak.append(len(inside))
        threads.wait(20)
        return inside.remove(number)

    async def waiting(number):
        inside.add(number)
        peak.append(len(inside))
        await tasks.wait()
        return inside.remove(number)

    report = EvalHarness(waiting if is_async else sync, concurrency=5).run_suite(
        TestCase(n, n, None) for n in range(20)
    )
    assert (report.passed, max(peak)) == (20, 5)


async def stubborn(text):
    for _ in range(3 * (text == "hang")):
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            continue
    return text


def sleepy(text):
    time.sleep(3 * (text == "hang"))
    return text


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("agent", [sleepy, stubborn, as_async(sleepy), lambda text: stubborn(text)])
def test_a_timeout_costs_only_its_case(agent, concurrency):
    cases = [TestCase(text, text, text, timeout=0.2 if text == "hang" else None) for text in ("a", "hang", "b", "c")]
    report = EvalHarness(agent, concurrency=concurrency).run_suite(cases)
    assert [each.status for each in report.case_results] == ["passed", "timeout", "passed", "passed"]
    assert report.case_results[1].error == "Timed out after 0.2 s."


def test_cases_stalled_by_a_blocked_loop_are_run_again():
    async def agent(text):
        await asyncio.sleep(0.05)
        time.sleep(text == "block")
        return await asyncio.sleep(0.05, text)

    report = EvalHarness(agent, timeout=0.5, concurrency=3).run_suite(TestCase(t, t, t) for t in ("a", "block", "b"))
    assert [(each.status, each.reruns) for each in report.case_results] == [
        ("passed", 1),
        ("timeout", 0),
        ("passed", 1),
    ]


@both_kinds
@pytest.mark.parametrize("error", [SystemExit(0), StopIteration(), asyncio.CancelledError(), KeyboardInterrupt()])
def test_whatever_an_agent_raises_is_that_cases_error(kind, error):
    def agent(number):
        if not number:
            raise error
        return number

    report = EvalHarness(kind(agent)).run_suite(TestCase(n, n, n) for n in range(2))
    assert [each.status for each in report.case_results] == ["error", "passed"]


def test_an_exit_in_a_task_does_not_end_the_loop():
    async def agent(number):
        return await asyncio.create_task(as_async(lambda n: n or sys.exit(0))(number))

    assert EvalHarness(agent).run_suite(TestCase(n, n, n) for n in range(3)).passed == 2


def test_an_agent_cannot_change_its_case_or_an_earlier_answer():
    shared = []

    def agent(items):
        shared.append(items.pop())
        return shared

    case = TestCase("a", [1, 2], [2])
    report = EvalHarness(agent, repeats=2).run_suite([case])
    assert ([each.actual_output for each in report.case_results], case.input_data) == ([[2], [2, 2]], [1, 2])


@both_kinds
def test_context_variables_come_from_the_caller_and_stay_in_their_case(kind):
    variable = contextvars.ContextVar("variable")
    variable.set("caller")

    def agent(text):
        found = variable.get()
        variable.set(text)
        return found

    assert EvalHarness(kind(agent)).run_suite(TestCase(n, "x", "caller") for n in range(3)).passed == 3


def test_with_no_timeout_a_sync_agent_runs_on_the_callers_thread():
    assert (
        EvalHarness(lambda _: threading.get_ident(), timeout=None)
        .run_case(TestCase("a", 1, threading.get_ident()))
        .passed
    )


@both_kinds
def test_it_works_inside_a_running_loop(kind):
    async def notebook():
        harness, cases = EvalHarness(kind(str.upper)), [TestCase("a", "x", "X")]
        return harness.run_suite(cases).passed, (await harness.arun_suite(cases)).passed

    assert asyncio.run(notebook()) == (1, 1)


def test_arun_suite_uses_the_callers_loop_and_can_be_cancelled():
    async def main():
        loop, started, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        async def agent(text):
            assert asyncio.get_running_loop() is loop
            started.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()

        task = asyncio.create_task(EvalHarness(agent).arun_suite([TestCase("a", "x", "X")]))
        await started.wait()
        task.cancel()
        await asyncio.wait_for(cancelled.wait(), 10)
        return task.cancelled()

    assert asyncio.run(main())


@pytest.mark.parametrize("timeout", [None, 30])
def test_ctrl_c_hands_over_what_had_finished(timeout):
    def agent(number):
        if number == 2:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(5)
        return number

    cases = [TestCase(n, n, n) for n in range(4)]
    with pytest.raises(KeyboardInterrupt) as caught:
        EvalHarness(agent, timeout=timeout).run_suite(cases, out="run")
    report = caught.value.report
    assert (report.passed, report.partial, report.exit_code) == (2, True, 1)
    assert EvalHarness(int, timeout=timeout).resume("run", cases, allow_changes=True).passed == 4
