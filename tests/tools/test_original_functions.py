"""Code that holds the function from which a tool was made."""

import asyncio
import contextvars
import functools
import inspect
import json
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.tools import Tool, tool

from proctor.testing import tool_call

from support.agents import agent_of, attempt, scripted

MOCKED = {"mock_tools": {"wire": {"returns": "sent"}}}


@pytest.fixture
def ran():
    return []


@pytest.fixture
def wire(ran):
    def wire(amount: int = 1) -> str:
        """Send money."""
        ran.append(amount)
        return "really sent"

    return wire


@pytest.mark.parametrize("is_made_late", [False, True])
@pytest.mark.parametrize(("case", "status"), [(MOCKED, "error"), ({"forbidden_tools": ["wire"]}, "failed")])
def test_it_is_stopped_before_the_real_code_runs(wire, ran, case, status, is_made_late):
    graph = None if is_made_late else agent_of("Done.", tools=[wire])
    code, signature = wire.__code__, inspect.signature(wire)

    def agent(text):
        (graph or create_agent(scripted("Done."), [wire])).invoke({"messages": [text]})
        return wire(5)

    assert (attempt(agent, **case).status, ran) == (status, [])
    assert (wire.__code__, inspect.signature(wire), vars(wire), wire()) == (code, signature, {}, "really sent")


def test_so_is_an_async_one(ran):
    async def wire(amount: int) -> str:
        """Send money."""
        ran.append(amount)

    graph = agent_of("Done.", tools=[wire])

    async def agent(text):
        await graph.ainvoke({"messages": [text]})
        return await wire(5)

    assert (attempt(agent, forbidden_tools=["wire"]).status, ran) == ("failed", [])


def test_the_tool_itself_still_runs_it_once_its_mock_is_used_up(wire, ran):
    agent = agent_of(tool_call("wire", amount=1), tool_call("wire", amount=2), "Done.", tools=[wire])
    assert (attempt(agent, mock_tools={"wire": {"returns": "sent", "times": 1}}).status, ran) == ("passed", [2])


def test_another_tool_may_use_it_unless_it_is_mocked(wire, ran):
    @tool
    def settle() -> str:
        """Settle the bill."""
        return wire()

    agent = agent_of(tool_call("settle"), "Done.", tools=[wire, settle])
    assert (attempt(agent, **MOCKED).status, ran) == ("error", [])
    assert (attempt(agent, forbidden_tools=["wire"]).status, ran) == ("passed", [1])


def test_two_tools_may_be_made_from_it(wire, ran):
    agent = agent_of(tool_call("pay", __arg1="3"), "Done.", tools=[wire, Tool("pay", wire, "Pay.")])
    assert (attempt(agent, **MOCKED).status, ran) == ("passed", ["3"])


@pytest.mark.parametrize("is_made_late", [False, True])
def test_an_agent_that_has_timed_out_cannot_run_it(wire, ran, is_made_late):
    tools = [] if is_made_late else [tool(wire)]
    is_given_up, has_ended = threading.Event(), threading.Event()

    def agent(text):
        is_given_up.wait(30)
        try:
            tools.append(tool("wire")(wire) if is_made_late else None)
            wire(5)
        finally:
            has_ended.set()

    assert attempt(agent, timeout=0.05, **MOCKED).status == "timeout"
    is_given_up.set()
    assert has_ended.wait(30) and ran == []
    assert wire() == "really sent"


def test_a_function_of_the_standard_library_is_left_to_its_other_callers():
    graph = agent_of("Done.", tools=[Tool("to_json", json.dumps, "Write JSON.")])

    def agent(text):
        return json.dumps(graph.invoke({"messages": [text]})["messages"][-1].text)

    assert attempt(agent, forbidden_tools=["to_json"]).status == "passed"


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize("kind", ["generator", "async generator", "object", "decorated", "cached"])
@pytest.mark.parametrize(("case", "status"), [(MOCKED, "error"), ({"forbidden_tools": ["wire"]}, "failed")])
def test_other_kinds_of_body_are_stopped_too(wire, ran, kind, case, status):
    def generator(amount):
        yield wire(amount)

    async def async_generator(amount):
        yield wire(amount)

    async def drain():
        return [each async for each in async_generator(5)]

    class Bank:
        name: str  # LangChain asks for annotations.

        def __call__(self, amount):
            return wire(amount)

    bank = Bank()
    body, call = {
        "generator": (generator, lambda: list(generator(5))),
        "async generator": (async_generator, lambda: asyncio.run(drain())),
        "object": (bank, lambda: bank(5)),
        "decorated": (passing_on(passing_on(wire)), lambda: wire(5)),
        "cached": (functools.cache(wire), lambda: wire(5)),
    }[kind]
    graph = agent_of("Done.", tools=[Tool("wire", body, "Send money.")])
    elsewhere = []

    def agent(text):
        graph.invoke({"messages": [text]})
        elsewhere.append(contextvars.Context().run(call))
        ran.clear()
        return call()

    assert (attempt(agent, **case).status, ran) == (status, [])
    assert elsewhere == [call()] and vars(wire) == {}


def test_a_decorated_tool_still_runs_its_inner_function_for_another_tool(wire, ran):
    tools = [Tool(name, passing_on(wire), "Pay.") for name in ("wire", "pay")]
    agent = agent_of(tool_call("pay", __arg1="3"), "Done.", tools=tools)
    assert (attempt(agent, **MOCKED).status, ran) == ("passed", ["3"])


def test_a_tool_cannot_call_the_object_of_a_mocked_one_of_its_class(wire, ran):
    class Step:
        action: object

        def __init__(self, action):
            self.action = action

        def __call__(self, amount):
            return self.action(amount)

    sending = Step(wire)
    tools = [Tool("wire", sending, "Send."), Tool("pay", Step(sending), "Pay."), Tool("echo", Step(str), "Echo.")]
    for name, status in [("echo", "passed"), ("pay", "error")]:
        agent = agent_of(tool_call(name, __arg1="3"), "Done.", tools=tools)
        assert (attempt(agent, **MOCKED).status, ran) == (status, [])
