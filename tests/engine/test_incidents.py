"""Every crash and stall counts against the run, and no tool runs twice unless that is safe."""

import asyncio
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage

from proctor import EvalHarness, TestCase, load_run, record_tool_call
from proctor.engine.incidents import Incident, Incidents
from proctor.engine.jobs import Job, Outcome
from proctor.model.result import CaseResult

from support import proctor, write
from support.provider import Provider, Reply, call
from support.runs import lines_in, run_json, write_cases

ONCE = """
import os, re, time
import proctor

def agent(number):
    {tool}
    time.sleep(0.1)
    if number in {guilty} and not os.path.exists(f"done-{{number}}"):
        open(f"done-{{number}}", "w").close()
        {fault}
    time.sleep(0.1)
    return number
"""
REFUND = "proctor.record_tool_call('refund'); print(number, file=open('refunds', 'a'))"


@pytest.mark.parametrize(
    ("fault", "status"), [("os._exit(1)", "error"), ("re.match('(a+)+$', 'a' * 60 + 'b')", "timeout")]
)
def test_one_that_does_not_recur_still_costs_a_case(fault, status):
    write("agent.py", ONCE.format(tool="", guilty=(3, 20), fault=fault))
    write_cases(24)
    code, report = run_json("-j", 8, "--timeout", 1.5)
    failed = [result for result in report["case_results"] if not result["passed"]]
    assert (code, [result["status"] for result in failed]) == (1, [status] * 2)
    assert all("it counts against this one" in result["error"] for result in failed)


@given(st.data())
def test_each_incident_costs_one_attempt_and_each_job_is_stored_once(data):
    jobs = [Job(slot, TestCase(slot, "x")) for slot in range(8)]
    groups = data.draw(st.lists(st.sets(st.integers(0, 7), min_size=3), max_size=3))
    incidents = Incidents()
    incidents.open = [Incident("error", "It died", [jobs[slot] for slot in group]) for group in groups]
    stored = []
    for slot in data.draw(st.permutations(range(8))):
        stored += incidents.settle(jobs[slot], Outcome(CaseResult(str(slot), True, 1.0, "x", 0, 0, 0.0, None)))
    assert sorted(job.slot for job, _ in stored) == list(range(8))
    assert (sum(not outcome.result.passed for _, outcome in stored), incidents.open) == (len(groups), [])


@pytest.mark.parametrize("is_safe", [False, True])
def test_a_crash_repeats_no_tool_unless_that_is_safe(is_safe):
    write("agent.py", ONCE.format(tool=REFUND, guilty=(3,), fault="os._exit(1)"))
    write("suite.yaml", f"tools_safe_to_repeat: {str(is_safe).lower()}\ncases: {write_cases(16)}")
    code, report = run_json("-j", 8, file="suite.yaml")
    errors = [result["error"] for result in report["case_results"] if result["error"]]
    assert (code, max(Counter(lines_in("refunds")).values()) > 1) == (1, is_safe)
    assert len(errors) == 1 if is_safe else all("See tools_safe_to_repeat" in error for error in errors)


def test_a_scorers_crash_among_other_cases_keeps_their_answers():
    write("agent.py", ONCE.format(tool=REFUND, guilty=(), fault="pass"))
    write("check.py", "import os, time\ndef check(actual):\n    time.sleep(0.5)\n    return actual != 2 or os._exit(1)")
    write_cases(4)
    report = run_json("-j", 4, "--scorer", "check.py:check")[1]
    assert [result["status"] for result in report["case_results"]] == ["passed", "passed", "scorer_error", "passed"]
    assert len(lines_in("refunds")) == 4


def test_a_plain_function_whose_result_the_trace_shows_is_not_run_twice():
    refunds = []
    with Provider([call("refund"), Reply(status=500, headers={"retry-after-ms": "1"})]) as provider:
        model = provider.openai()

        def agent(text):
            asked = model.invoke(text)
            refunds.append(text)
            return model.invoke([("user", text), asked, ToolMessage("done", tool_call_id=asked.tool_calls[0]["id"])])

        result = EvalHarness(agent).run_case(TestCase("a", "x", "y"))
    assert (refunds, "tools_safe_to_repeat" in result.error) == (["x"], True)


def test_short_blocking_calls_rerun_only_the_first_that_were_crowded_out():
    async def agent(number):
        await asyncio.sleep(0.01)
        time.sleep(0.03)
        return await asyncio.sleep(0.01, number)

    report = EvalHarness(agent, timeout=0.5, concurrency=30).run_suite(TestCase(n, n, n) for n in range(90))
    assert report.passed == 90
    assert report.reruns <= 60


def test_a_case_that_is_slow_by_itself_is_not_rerun_or_excused_for_its_neighbours():
    async def agent(number):
        record_tool_call("refund")
        time.sleep(0.06)
        return await asyncio.sleep(30 * (number == 0), number)

    report = EvalHarness(agent, timeout=1.5, concurrency=8).run_suite(TestCase(n, n, n) for n in range(12))
    assert (report.passed, report.reruns, report.case_results[0].error) == (11, 0, "Timed out after 1.5 s.")


def test_a_lock_that_a_hung_case_holds_is_free_for_the_next():
    write(
        "agent.py",
        """
        import fcntl, time
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

        def agent(number):
            time.sleep({1: 600, 2: 0.6, 3: 0.8}.get(number, 0))
            return number
        """,
    )
    write_cases(8)
    report = run_json("--timeout", 1, "-j", 2)[1]
    assert (report["passed"], report["total_cases"]) == (7, 8)


@pytest.mark.parametrize("processes", [0, 1])
def test_a_fork_that_exits_reports_nothing(processes):
    write(
        "agent.py",
        """
        import os, sys
        def agent(number):
            return os.waitstatus_to_exitcode(os.waitpid(os.fork() or sys.exit(number), 0)[1])
        """,
    )
    write_cases(3)
    assert run_json("--processes", processes, "--out", "run")[0] == 0
    assert len(lines_in("run/results.jsonl")) == 3


def test_python_exits_although_a_tool_hangs():
    script = write(
        "hang.py",
        """
        import time
        from langchain.agents import create_agent
        from proctor import EvalHarness, TestCase
        from proctor.testing import ScriptedChatModel, tool_call

        def wait() -> str:
            "Wait."
            time.sleep(600)

        graph = create_agent(ScriptedChatModel([[tool_call("wait"), tool_call("wait")]]), [wait])
        harness = EvalHarness(lambda text: graph.invoke({"messages": [text]}), timeout=1)
        print(harness.run_case(TestCase("a", "x", "y")).status)
        """,
    )
    assert subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60).stdout == "timeout\n"


def test_no_file_is_opened_without_its_encoding(monkeypatch):
    monkeypatch.setenv("PYTHONWARNDEFAULTENCODING", "1")
    monkeypatch.setenv("PYTHONWARNINGS", "error::EncodingWarning")
    write(".env", "COLOUR=green")
    for command in (
        "init",
        "run suite.yaml",
        "baseline",
        "run suite.yaml --baseline baseline.json",
        "rescore",
        "resume",
    ):
        assert proctor(*command.split()).returncode == 0


def test_looking_at_a_blocked_loop_survives_garbage_collection():
    script = """
import gc, threading, time
from proctor._util.private import running_context

def churn():
    while True:
        threading.Thread(target=time.sleep, args=(0.002,), daemon=True).start()

gc.callbacks.append(lambda phase, info: time.sleep(0.0001))
threading.Thread(target=churn, daemon=True).start()
running_context(0, churn.__code__)
gc.set_threshold(1)
for _ in range(200):
    running_context(0, churn.__code__)
    time.sleep(0.001)
assert gc.isenabled()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@pytest.mark.parametrize("processes", ["0", "1"])
def test_a_resume_does_not_repeat_the_tool_of_an_interrupted_case(processes):
    write(
        "agent.py",
        """
        import os, signal, time
        import proctor

        def agent(number):
            proctor.record_tool_call("refund", {})
            print(number, file=open("refunds", "a"))
            if number == 1 and (pid := os.environ.get("STOP")):
                time.sleep(0.2)
                os.kill(os.getppid() if pid == "1" else os.getpid(), signal.SIGTERM)
                time.sleep(60)
            return number
        """,
    )
    write("cases.jsonl", "".join(f'{{"id": {n}, "input": {n}, "expected": {n}}}\n' for n in range(3)))
    command = "run", "cases.jsonl", "--agent", "agent.py:agent", "-j", "1", "--processes", processes
    assert proctor(*command, env={**os.environ, "STOP": processes}).returncode == 130
    assert proctor("resume", "latest").returncode == 1
    assert Path("refunds").read_text().split() == ["0", "1", "2"]
    assert "Resume with --retry-errors" in load_run("latest").case_results[1].error
    assert proctor("resume", "latest", "--retry-errors").returncode == 0
