import contextlib
import re
import sqlite3
from contextvars import Context
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM
from langchain_core.tools import tool
from pydantic import create_model

from proctor import EvalHarness, LangChainAgent, ProctorError, TestCase, compare, load_run
from proctor.scorers import JudgeScorer
from proctor.testing import ScriptedChatModel

from support import proctor, write
from support.agents import lookup, scripted
from support.provider import Provider, Reply, call
from support.runs import run_json, write_cases

CASES = [TestCase(n, str(n), f"order {n} ships Friday").expect_tool_call("lookup") for n in range(4)]
RECORD, REPLAY = {"record": "calls.db"}, {"replay": "calls.db"}


def script(body):
    last = body["messages"][-1]["content"]
    if isinstance(last, list):
        return last[0]["content"]
    return call("lookup", order_id=int(last)) if last.isdigit() and body["messages"][-1]["role"] == "user" else last


@pytest.fixture
def provider():
    with Provider(script) as server:
        yield server


def counted(provider, agent, cases=CASES, **settings):
    """The report, and the number of requests that it took."""
    before = len(provider.requests)
    return EvalHarness(agent, **settings).run_suite(cases), len(provider.requests) - before


def essentials(report):
    return [(each.scores, each.steps_taken, each.tokens_used, each.cost_usd) for each in report.case_results]


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_a_replay_gives_the_same_run_for_nothing(provider, client, style):
    agent = LangChainAgent(create_agent(getattr(provider, client)(), [lookup]), call=style)
    live, paid = counted(provider, agent, concurrency=4, **RECORD)
    replayed, requests = counted(provider, agent, concurrency=4, **REPLAY)
    assert (live.passed, paid, requests) == (4, 8, 0)
    assert essentials(replayed) == essentials(live)
    assert (live.spent_usd, replayed.spent_usd) == (pytest.approx(replayed.total_cost_usd), 0)
    assert replayed.latency_ms == {}
    assert "latency_ms" not in compare(live, replayed).changes


def test_only_what_changed_is_paid_for(provider):
    @tool("lookup")
    def reworded(order_id: int, verbose: bool = False) -> str:
        """Look an order up."""
        return lookup.func(order_id)

    agent = create_agent(provider.openai(), [lookup])
    counted(provider, agent, **RECORD)
    assert counted(provider, agent, **RECORD)[1] == 0
    assert counted(provider, agent, [CASES[0].replace(input_data="9"), *CASES[1:]], **RECORD)[1] == 2
    assert counted(provider, agent, repeats=2, **RECORD)[1] == 8
    for other in (
        create_agent(provider.openai(), [lookup], system_prompt="Be brief."),
        create_agent(provider.openai(), [reworded]),
        create_agent(provider.openai(temperature=0.5), [lookup]),
        create_agent(provider.openai(max_tokens=50), [lookup]),
        create_agent(provider.openai("gpt-4o-mini"), [lookup]),
    ):
        assert counted(provider, other, **RECORD)[1] == 8


def test_an_edit_to_a_response_schema_is_a_change():
    with Provider(['{"a": 1}']) as provider:
        for fields, requests in (({"a": int}, 1), ({"a": int}, 0), ({"a": float}, 1)):
            model = provider.openai().with_structured_output(create_model("Answer", **fields))
            report, made = counted(provider, model, [TestCase("a", "x", {"a": 1})], **RECORD)
            assert (report.case_results[0].reasons, made) == ([], requests)


def test_a_miss_shows_the_difference_and_calls_nobody(provider):
    counted(provider, create_agent(provider.openai(), [lookup], system_prompt="Hello.\nBe brief."), **RECORD)
    edited = create_agent(provider.openai(), [lookup], system_prompt="Hello.\nBe kind.").with_retry()
    report, requests = counted(provider, edited, **REPLAY)
    assert (report.errors, requests) == (4, 0)
    assert report.case_results[0].error.splitlines()[1:] == [
        "-messages[0].content: 'Be brief.'",
        "+messages[0].content: 'Be kind.'",
    ]


def test_each_repeat_and_each_asking_has_its_own_reply():
    numbers = iter(range(100))
    with Provider(lambda body: str(next(numbers))) as provider:
        model = provider.openai()
        for mode in (RECORD, REPLAY):
            report, _ = counted(
                provider, lambda text: [model.invoke(text).content for _ in "ab"], CASES[:1], repeats=2, **mode
            )
            assert [result.actual_output for result in report.case_results] == [["0", "1"], ["2", "3"]]


def test_tools_still_run_and_budgets_still_hold(provider):
    ran = []

    @tool("lookup")
    def watched(order_id: int) -> str:
        """Look an order up."""
        return ran.append(order_id) or "ok"

    agent = create_agent(provider.openai(), [watched])
    counted(provider, agent, CASES[:1], **RECORD)
    report, _ = counted(provider, agent, [CASES[0].replace(max_cost_usd=0.0005)], **REPLAY)
    assert (ran, report.case_results[0].status) == ([0, 0], "over_budget")


def test_the_judge_and_the_simulated_user_are_recorded():
    with (
        Provider(["Hello"]) as talk,
        Provider(['{"reason": "Fine.", "score": 1}']) as judge,
    ):
        for mode, requests in ((RECORD, 5), (REPLAY, 5)):
            harness = EvalHarness(talk.openai(), JudgeScorer(judge.openai()), simulated_user=talk.openai(), **mode)
            report = harness.run_suite([TestCase("a", goal="Chat.", max_turns=2)])
            assert (report.passed, len(talk.requests) + len(judge.requests)) == (1, requests)
    assert (report.spent_usd, report.judge_spend.tokens, report.user_spend.tokens) == (0, 110, 220)


def test_one_ollama_model_does_not_answer_for_another(provider):
    cases = [TestCase("a", "hi", "hi")]
    counted(provider, provider.ollama("llama3.2"), cases, **RECORD)
    assert counted(provider, provider.ollama("llama3.2"), cases, **REPLAY)[0].passed == 1
    report, requests = counted(provider, provider.ollama("qwen3"), cases, replay_ignore=".*", **REPLAY)
    assert (report.errors, requests) == (1, 0)
    assert "+model: 'qwen3'" in report.case_results[0].error


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_users_own_cache_still_works_and_leaves_no_hole(provider, is_warm):
    def twice(model):
        return lambda text: [model.invoke(text).text for _ in "ab"][-1]

    model, cases = provider.openai(cache=InMemoryCache()), [TestCase("a", "hi", "hi")]
    if is_warm:
        model.invoke("hi")
    live, paid = counted(provider, twice(model), cases, **RECORD)
    assert (live.passed, paid) == (1, 0 if is_warm else 1)
    for again in (model, provider.openai()):
        replayed, requests = counted(provider, twice(again), cases, **REPLAY)
        assert (essentials(replayed), requests) == (essentials(live), 0)
    assert counted(provider, twice(provider.openai()), cases, **RECORD)[1] == (2 if is_warm else 1)
    assert counted(provider, twice(provider.openai()), cases, **REPLAY)[0].total_tokens == 220


def test_a_call_that_belongs_to_no_attempt_is_not_made():
    asked = []
    model = ScriptedChatModel(lambda messages: asked.append(1) or "hi")
    EvalHarness(model, **RECORD).run_suite(CASES[:1])
    result = EvalHarness(lambda text: Context().run(model.invoke, text), **REPLAY).run_case(CASES[0])
    assert (result.status, asked) == ("error", [1])
    assert "cannot be replayed" in result.error


def test_a_pattern_lets_a_dated_prompt_replay(monkeypatch):
    write(
        "agent.py",
        """
        import os
        from proctor.testing import ScriptedChatModel

        def agent(number):
            return ScriptedChatModel("hi").invoke(f"Today is {os.environ['TODAY']}. {number}")
        """,
    )
    write("suite.yaml", f"agent: agent.py:agent\ncases: {write_cases(1, expected='hi')}\nreplay_ignore: 'is \\S+'")
    monkeypatch.setenv("TODAY", "2026-01-01")
    assert run_json("--record", "calls.db", "--processes", 0)[0] == 0
    monkeypatch.setenv("TODAY", "2027-02-02")
    assert run_json("--replay", "calls.db", "--replay-ignore", r"\d{4}", "--replay-ignore", r"-\d\d")[0] == 0
    assert proctor("run", "suite.yaml", "--replay", "calls.db", "--processes", 0).returncode == 0
    result = EvalHarness("agent.py:agent", **REPLAY).run_case(load_run("latest").cases[0])
    assert "give a pattern for it in replay_ignore" in result.error


def test_a_bad_pattern_is_refused_before_the_run():
    with pytest.raises(ProctorError, match=r"replay_ignore: '\(' is not a regular expression"):
        EvalHarness(str, replay_ignore=[r"\d", "("])


def test_a_failed_try_does_not_shift_the_recording():
    replies = iter([Reply(status=500), "hi"])
    with Provider(lambda body: next(replies)) as provider:
        model = provider.openai().with_retry(wait_exponential_jitter=False)
        assert [
            counted(provider, model, [TestCase("a", "x", "hi")], **mode)[0].passed for mode in (RECORD, REPLAY)
        ] == [1, 1]


def test_processes_share_a_recording_and_ci_needs_no_key(provider, monkeypatch):
    write(
        "agent.py",
        """
        import os
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI

        def lookup(order_id: int) -> int:
            "Look an order up."
            return os._exit(0) if order_id == 11 and os.getenv("CRASH") else order_id

        agent = create_agent(ChatOpenAI(model="gpt-4o"), [lookup])
        """,
    )
    write_cases(12)
    with monkeypatch.context() as live:
        for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "sk-0123456789", "CRASH": "1"}.items():
            live.setenv(name, value)
        assert run_json("--record", "calls.db", "--processes", 2)[1]["passed"] == 11
        live.delenv("CRASH")
        assert run_json("--record", "calls.db")[1]["passed"] == 12
    code, report = run_json("--replay", "calls.db", "--processes", 2, "-j", 4)
    assert (code, report["total_tokens"], report["spent_usd"], len(provider.requests)) == (0, provider.tokens, 0, 24)
    assert b"sk-0123456789" not in Path("calls.db").read_bytes()
    assert not Path("calls.db-journal").exists()


def test_what_is_not_a_recording_is_refused():
    write("text.db", "Not a database at all, and long enough for that to show.")
    EvalHarness(str, **RECORD).run_suite(CASES)
    with contextlib.closing(sqlite3.connect("calls.db")) as database:
        database.execute("PRAGMA user_version = 99")
    for path, message in (("none.db", "Make one with --record"), ("text.db", "not a database"), ("calls.db", "newer")):
        with pytest.raises(ProctorError, match=message):
            EvalHarness(str, replay=path).run_suite(CASES)


def test_a_time_budget_goes_by_the_recorded_time():
    with Provider(["hi"], delay=1) as provider:
        cases = [TestCase("a", "x", "hi", max_latency_ms=900)]
        for mode in (RECORD, REPLAY):
            assert counted(provider, provider.openai(), cases, **mode)[0].case_results[0].status == "over_budget"


def test_a_text_completion_model_is_replayed_with_its_steps():
    model, cases = FakeListLLM(responses=["first", "second"]), [TestCase("a", "x", "first", max_steps=1)]
    live, replayed = (EvalHarness(model, **mode).run_suite(cases) for mode in (RECORD, REPLAY))
    assert (replayed.passed, replayed.replayed_calls, essentials(replayed)) == (1, 1, essentials(live))


def test_a_timeout_replays_as_one_and_is_tried_again_by_a_recording():
    delays = [3, 0]
    with Provider(lambda body: Reply("hi", delay=delays.pop(0))) as provider:
        model = provider.openai()

        def status(timeout, **mode):
            return EvalHarness(model, timeout=timeout, **mode).run_case(TestCase("a", "x", "hi")).status

        assert [status(1, **RECORD), status(1, **REPLAY)] == ["timeout", "timeout"]
        assert [status(30, **RECORD), status(30, **REPLAY)] == ["passed", "passed"]


def test_a_reply_with_a_masked_secret_verifies_nothing(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-made-up-4711")
    model = scripted("The key is sk-made-up-4711.")

    def without_citations(question):
        return re.sub(r"\[.*?\]", "", model.invoke(question).text)

    case = TestCase("leak", "x", not_contains="sk-made")
    statuses = [EvalHarness(without_citations, **mode).run_case(case).status for mode in (RECORD, RECORD, REPLAY)]
    assert statuses == ["failed", "scorer_error", "scorer_error"]
