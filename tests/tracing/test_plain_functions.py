import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor

import proctor
from proctor import AgentOutput, EvalHarness, LangChainAgent, TestCase
from proctor.scorers import JudgeScorer
from proctor.testing import tool_call

from support import write
from support.agents import agent_of, attempt, calls, lookup, notes, scripted
from support.provider import Provider, Reply

MODEL = scripted("hi")


async def gathering(text):
    return await asyncio.gather(MODEL.ainvoke(text), asyncio.to_thread(MODEL.invoke, text))


def pooled(kind):
    def agent(text):
        with kind() as pool:
            return list(pool.map(MODEL.invoke, [text, text]))

    return agent


@pytest.mark.parametrize(
    "agent",
    [
        lambda text: MODEL.batch([text, text]),
        gathering,
        lambda text: gathering(text),
        lambda text: [MODEL.invoke(text, {"callbacks": []}), MODEL.with_config(callbacks=[]).invoke(text)],
        lambda text: MODEL.generate([[HumanMessage(text)]] * 2),
        pooled(ContextThreadPoolExecutor),
        pooled(ThreadPoolExecutor),
    ],
)
def test_langchain_calls_inside_a_function_are_seen(agent):
    result = attempt(agent)
    assert (result.model_calls, result.tokens_used) == (2, 220)


def test_langchain_imported_during_the_first_case_is_traced():
    script = write(
        "late.py",
        """
        import sys
        from proctor import EvalHarness, TestCase

        def agent(text):
            from proctor.testing import ScriptedChatModel
            return ScriptedChatModel(["hi"], usage=(3, 4)).invoke(text)

        EvalHarness(str.upper).run_case(TestCase("plain", "x", "X"))
        print([name for name in ("langchain_core", "langsmith", "asyncio") if name in sys.modules])
        print(EvalHarness(agent).run_case(TestCase("a", "x", "hi")).tokens_used)
        """,
    )
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == "[]\n7\n"


def test_the_users_own_callbacks_still_fire():
    seen = []

    class Mine(BaseCallbackHandler):
        def on_llm_end(self, response, **kwargs):
            seen.append(response)

    assert attempt(agent_of("hi").with_config(callbacks=[Mine()])).model_calls == len(seen) == 1


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
def test_200_concurrent_cases_never_see_each_other(style):
    def script(body):
        number = int(body["messages"][0]["content"])
        if len(body["messages"]) == 1:
            return Reply(calls=[("lookup", {"order_id": number}, "same-id")], tokens=(number, 1), delay=0.05)
        return Reply(str(number), tokens=(number, 2))

    with Provider(script) as provider:
        agent = LangChainAgent(create_agent(provider.openai(), [lookup]), call=style)
        report = EvalHarness(agent, concurrency=200, timeout=120).run_suite(TestCase(n, str(n), n) for n in range(200))
    assert (report.passed, report.total_tokens) == (200, provider.tokens)
    for number, result in enumerate(report.case_results):
        assert (result.tokens_used, calls(result)) == (2 * number + 3, [("lookup", {"order_id": number}, "ok")])


def test_a_shared_worker_task_is_not_charged_to_the_case_that_started_it():
    shared = {}

    async def serve(queue):
        while True:
            future = await queue.get()
            future.set_result(await MODEL.ainvoke("x"))

    async def agent(text):
        if not shared:
            shared["queue"] = asyncio.Queue()
            shared["task"] = asyncio.create_task(serve(shared["queue"]))
        shared["queue"].put_nowait(future := asyncio.get_running_loop().create_future())
        return await future

    report = EvalHarness(agent).run_suite(TestCase(n, "x", "hi") for n in range(3))
    shared["task"].get_loop().call_soon_threadsafe(shared["task"].cancel)
    assert report.passed == 3
    assert [result.tokens_used for result in report.case_results] == [110, None, None]


def test_scorers_run_outside_the_agents_trace():
    def own_judge(actual):
        return bool(MODEL.invoke(actual))

    judge = JudgeScorer(scripted('{"reason": "fine", "score": 1}', usage=(7, 3)))
    report = EvalHarness(MODEL, [judge, own_judge]).run_suite([TestCase("a", "x", max_steps=1)])
    assert (report.passed, report.total_tokens, report.judge_spend.tokens) == (1, 110, 120)
    assert report.spent_usd == pytest.approx(report.total_cost_usd + report.judge_spend.cost_usd)


def test_a_fault_in_the_handler_marks_the_trace_incomplete(monkeypatch):
    monkeypatch.setattr("proctor.tracing.langchain.handler.requested_calls", lambda message: 1 / 0)
    result = attempt(agent_of(tool_call("wipe"), "done"), tools=[])
    assert not result.passed
    assert "incomplete: on_llm_end failed with ZeroDivisionError" in notes(result)


def test_calls_can_be_reported_by_hand():
    def agent(text):
        proctor.record_model_call("gpt-4o", 1000, 100, cache_read=400)
        proctor.record_tool_call("lookup", {"order_id": 1}, "Friday")
        return AgentOutput("done", tokens=1100)

    assert agent("outside an evaluation").result == "done"
    result = attempt(agent, tools=["lookup"], max_steps=2)
    assert result.passed
    assert (result.tokens_used, result.cost_usd) == (1100, pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6))


def test_reporting_by_hand_stops_a_loop():
    made = []

    def looping(text):
        while True:
            made.append(proctor.record_model_call("gpt-4o", 100, 10))

    result = attempt(looping, max_tokens=250)
    assert (result.status, result.tokens_used, len(made)) == ("over_budget", 330, 2)
