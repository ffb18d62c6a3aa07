import asyncio
import contextlib
import gc
import inspect
import subprocess
import sys
import threading
import time
from types import CoroutineType

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware, ToolRetryMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from proctor import AgentOutput, EvalHarness, LangChainAgent, TestCase
from proctor.testing import tool_call

from support import write
from support.agents import agent_of, attempt, lookup, scripted
from support.provider import Provider, call

LOOKUP = tool_call("lookup", order_id=1)
WRAPPINGS = {
    "bare": lambda model: create_agent(model, [lookup]),
    "with_retry": lambda model: create_agent(model, [lookup]).with_retry(wait_exponential_jitter=False),
    "with_fallbacks": lambda model: create_agent(model, [lookup]).with_fallbacks([create_agent(model, [lookup])]),
    "middleware": lambda model: create_agent(
        model, [lookup], middleware=[ModelRetryMiddleware(), ToolRetryMiddleware(), ModelFallbackMiddleware(model)]
    ),
}


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_looping_agent_makes_no_sixth_call(wrapping, style, caplog):
    with Provider([call("lookup", order_id=1)]) as provider:
        result = attempt(LangChainAgent(WRAPPINGS[wrapping](provider.openai()), call=style), max_steps=5)
    assert (result.status, result.steps_taken, len(result.tool_calls), len(provider.requests)) == (
        "over_budget",
        5,
        2,
        3,
    )
    assert result.error == "Stopped before a tool call: it would make 6 steps, and max_steps is 5."
    assert result.tokens_used == provider.tokens
    assert not caplog.records


def test_the_status_holds_whatever_the_agent_does_with_the_exception():
    model = scripted("hi")

    async def swallowing(text):
        await asyncio.gather(*(model.ainvoke(text) for _ in range(4)), return_exceptions=True)
        with contextlib.suppress(BaseException):
            async with asyncio.TaskGroup() as group:
                group.create_task(model.ainvoke(text))
        return "fine"

    result = attempt(swallowing, expected_output="fine", max_steps=2)
    assert (result.status, result.model_calls) == ("over_budget", 2)


@pytest.mark.parametrize(
    ("budget", "steps"),
    [({"max_tokens": 220}, 4), ({"max_tokens": 200}, 3), ({"max_cost_usd": 0.0007}, 4), ({"max_tool_calls": 1}, 3)],
)
def test_each_budget_stops_a_loop(budget, steps):
    result = attempt(agent_of(LOOKUP), **budget)
    assert (result.status, result.steps_taken) == ("over_budget", steps)
    assert next(iter(budget)) in result.error


def test_a_time_budget_stops_a_loop():
    result = attempt(agent_of(LOOKUP), max_latency_ms=50)
    assert result.status == "over_budget"
    assert "max_latency_ms" in result.error


def test_using_exactly_the_budgets_passes():
    assert attempt(agent_of(LOOKUP, "done"), max_steps=3, max_tool_calls=1, max_tokens=220, max_cost_usd=0.0007).passed


def test_the_last_call_can_break_a_budget_too():
    result = attempt(agent_of(LOOKUP, "done"), max_tokens=219)
    assert (result.status, result.actual_output) == ("over_budget", "done")


def test_an_unknown_tool_counts_towards_the_steps():
    assert attempt(agent_of(tool_call("nothing")), max_steps=4).steps_taken == 4


def test_other_agents_are_judged_afterwards():
    assert attempt(lambda _: AgentOutput("x", steps=4), max_steps=3).status == "over_budget"
    assert attempt(lambda _: AgentOutput("x", steps=0, tokens=0), max_steps=0, max_tokens=0, max_cost_usd=0).passed


@pytest.mark.parametrize("budget", ["max_steps", "max_tokens", "max_cost_usd"])
@pytest.mark.parametrize("answer", ["x", AgentOutput("x")])
def test_a_budget_that_cannot_be_verified_does_not_pass(budget, answer):
    result = attempt(lambda _: answer, **{budget: 100})
    assert not result.passed
    assert f"{budget} cannot be verified" in result.error


@pytest.mark.parametrize(
    ("case", "efficiency"), [({}, None), ({"max_steps": 9}, 1), ({"max_steps": 9, "baseline_steps": 2}, 0.5)]
)
def test_efficiency(case, efficiency):
    assert attempt(lambda _: AgentOutput("x", steps=4), **case).efficiency_score == efficiency


@pytest.mark.parametrize("style", ["invoke", "ainvoke"])
def test_a_timed_out_thread_makes_no_further_model_call(style):
    release, returned = threading.Event(), threading.Event()
    with Provider([call("wait")]) as provider:
        model = provider.openai()

        @tool
        def wait() -> str:
            """Outlast the case, then go on."""
            release.wait(20)
            try:
                return model.invoke("more").content
            finally:
                returned.set()

        model.invoke("Warm both clients up, so that the case has time for its first call.")
        attempt(model)
        before = len(provider.requests)
        result = attempt(LangChainAgent(create_agent(model, [wait]), call=style), timeout=1)
        release.set()
        assert returned.wait(20)
        time.sleep(0.1)
    assert (result.status, result.tokens_used) == ("timeout", 110)
    assert len(provider.requests) == before + 1
    assert result.tool_calls[0].end_ms is None


def test_a_timeout_cancels_an_async_tool():
    cancelled = threading.Event()

    @tool
    async def wait() -> str:
        """Wait for good."""
        try:
            return await asyncio.Future()
        finally:
            cancelled.set()

    result = attempt(agent_of(tool_call("wait"), tools=[wait]), timeout=1)
    assert (result.status, result.steps_taken) == ("timeout", 2)
    assert cancelled.wait(10)


def test_sync_tools_do_not_queue_for_threads():
    together = threading.Barrier(40)

    @tool
    def meet() -> str:
        """Return only once all forty are here."""
        return str(together.wait(20))

    agent = agent_of(tool_call("meet"), "done", tools=[meet])
    assert EvalHarness(agent, concurrency=40).run_suite(TestCase(n, "x", "done") for n in range(40)).passed == 40


def test_a_hung_sync_tool_does_not_hold_up_the_exit():
    script = write(
        "hang.py",
        """
        import time
        from langchain_core.tools import tool
        from proctor import EvalHarness, TestCase

        @tool
        def hang(text: str) -> str:
            "Hang."
            time.sleep(600)

        async def agent(text):
            return await hang.ainvoke(text)

        print(EvalHarness(agent, timeout=0.2).run_case(TestCase("a", "x", "y")).status)
        """,
    )
    assert subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60).stdout == "timeout\n"


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_one_async_client_serves_every_case_and_run(client):
    with Provider(["hi"]) as provider:
        harness = EvalHarness(getattr(provider, client)(), retries=0)
        assert [harness.run_suite(TestCase(n, "x", "hi") for n in range(3)).passed for _ in range(2)] == [3, 3]


@pytest.mark.parametrize(("steps", "expected"), [(1, []), (3, [("Delegate", "failed"), ("lookup", "ok")])])
def test_a_call_whose_sub_agent_ran_stays_in_the_trajectory(steps, expected):
    supervisor, worker = scripted(tool_call("Delegate")), agent_of(LOOKUP)

    def delegate(state):
        return worker.invoke({"messages": ["work"]})

    graph = StateGraph(MessagesState).add_node("plan", lambda state: {"messages": [supervisor.invoke("plan")]})
    graph.add_node(delegate).add_edge(START, "plan").add_edge("plan", "delegate")
    result = attempt(graph.compile(), max_steps=steps)
    assert (result.status, [(each.name, each.status) for each in result.tool_calls]) == ("over_budget", expected)


def test_a_stop_leaves_no_callback_unawaited(recwarn):
    model = scripted(LOOKUP, callbacks=[BaseCallbackHandler()])
    assert attempt(create_agent(model, [lookup]), max_steps=2).status == "over_budget"
    # One that is not freed yet would only warn later.
    callbacks = [each for each in gc.get_objects() if type(each) is CoroutineType and each.__name__ == "ahandle_event"]
    assert inspect.CORO_CREATED not in map(inspect.getcoroutinestate, callbacks)
    assert [str(each.message) for each in recwarn if "never awaited" in str(each.message)] == []
