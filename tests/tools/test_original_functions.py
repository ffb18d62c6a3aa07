"""Code that holds the function from which a tool was made."""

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
