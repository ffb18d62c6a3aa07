"""Calls that do not go the usual way, and failures that do not look like one."""

import asyncio
import queue
import threading

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, ToolException
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from proctor import LangChainAgent, ProctorError

from support.agents import agent_of, attempt, scripted
from support.payments import PAY, SENT, Pay, async_pay, paid, pay
from support.provider import Provider, call


class PayInInvoke(Pay):
    def invoke(self, input, config=None, **options):
        paid.append(input)
        return ToolMessage("real", tool_call_id="1")


class PayThroughInvoke(Pay):
    def invoke(self, input, config=None, **options):
        return super().invoke(input, config, **options)


by_class, in_invoke = Pay(), PayInInvoke()
WAYS_ROUND = {
    "func": lambda text: pay.func(amount=5),
    "coroutine": lambda text: asyncio.run(async_pay.coroutine(5)),
    "_run": lambda text: by_class._run(5),
    "invoke": lambda text: in_invoke.invoke({"amount": 5}),
}


@pytest.mark.parametrize("agent", WAYS_ROUND.values(), ids=WAYS_ROUND)
def test_a_body_that_is_called_directly_does_not_run(agent):
    assert "without its LangChain tool being invoked" in attempt(agent, mock_tools=SENT).error
    forbidden = attempt(agent, forbidden_tools=["pay"])
    assert (forbidden.status, [each.status for each in forbidden.tool_calls], paid) == ("failed", ["forbidden"], [])
    assert attempt(agent, forbidden_tools=["erase"]).passed
    agent("outside an attempt")
    assert len(paid) == 2


def test_a_table_of_the_tools_functions_is_refused():
    functions = {each.name: each.func for each in [pay]}
    model = scripted(PAY).bind_tools([pay])

    def loop(question):
        return [functions[each["name"]](**each["args"]) for each in model.invoke(question).tool_calls] and pay.name

    with pytest.raises(ProctorError, match="call its invoke"):
        attempt(loop, mock_tools=SENT)


@pytest.mark.parametrize("each", [pay, by_class, PayThroughInvoke()])
def test_the_real_body_still_runs_for_a_mock_and_after_one(each):
    graph = LangChainAgent(agent_of(PAY, PAY, "ok", tools=[each]), call="invoke")
    mock = {"function": lambda amount: pay.func(amount + 1), "times": 1}
    assert (attempt(graph, mock_tools={"pay": mock}, expected_output="ok").passed, paid) == (True, [6, 5])


def paying_when_told(told, done):
    told.get()
    try:
        pay.invoke({"amount": 5})
    except ProctorError:
        pass
    finally:
        done.put(True)


def test_a_forbidden_tool_does_not_run_on_a_thread_of_no_case():
    told, done = queue.Queue(), queue.Queue()
    threading.Thread(target=paying_when_told, args=(told, done)).start()
    result = attempt(lambda text: told.put(1) or done.get(), forbidden_tools=["pay"])
    assert ("pay was not run" in result.error, paid) == (True, [])


def test_nor_after_the_agent_has_answered():
    told, done = queue.Queue(), queue.Queue()
    attempt(lambda text: threading.Thread(target=paying_when_told, args=(told, done)).start(), forbidden_tools=["pay"])
    told.put(1)
    assert (done.get(), paid) == (True, [])


def test_a_slip_in_a_mock_is_not_an_error_for_the_agent_to_recover_from():
    graph = agent_of(PAY, "ok", tools=[pay], middleware=[ToolRetryMiddleware(max_retries=0)])
    result = attempt(graph, mock_tools={"pay": lambda: undefined}, expected_output="ok")  # noqa: F821
    assert result.error.startswith("The mock of pay failed: NameError")


def refuse(amount: int):
    raise ToolException("No funds")


@pytest.mark.parametrize(
    ("function", "said"), [(refuse, "No funds"), (lambda amount: "Error: no such table", "Error: no such table")]
)
def test_an_error_that_is_returned_as_text_is_no_success(function, said):
    handled = StructuredTool.from_function(function, name="pay", description="Pay.", handle_tool_error=True)
    failed, succeeded = (
        attempt(lambda text: handled.invoke({"amount": 5}), tools=[{"name": "pay", "succeeded": each}])
        for each in (False, True)
    )
    assert failed.passed and succeeded.reasons == [f"trajectory: missing pay that succeeds: it failed with {said}"]


def test_a_call_of_a_tool_that_the_agent_lacks_meets_no_expectation():
    assert attempt(agent_of(PAY, "ok"), tools=["pay"]).reasons == [
        "trajectory: missing pay: the agent has no such tool"
    ]


@pytest.mark.parametrize(("args", "passes"), [({"amount": "5"}, True), ({"sum": 5}, False)])
def test_nor_does_one_that_lacks_an_argument_which_the_model_was_told_to_give(args, passes):
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
    tools = [{"type": "function", "function": {"name": "pay", "parameters": schema}}]
    with Provider([call("pay", **args)]) as provider:
        create = provider.openai_client().chat.completions.create
        result = attempt(lambda text: create(model="gpt-4o", messages=[], tools=tools).id, tools=["pay"])
    assert result.passed == passes


def test_a_tool_node_with_a_fallback():
    def apologise(state):
        return {"messages": [ToolMessage("sorry", tool_call_id=state["messages"][-1].tool_calls[0]["id"])]}

    model = scripted(PAY)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    builder.add_node("tools", ToolNode([pay]).with_fallbacks([RunnableLambda(apologise)]))
    builder.add_node("end", lambda state: {"messages": [("ai", state["messages"][-1].text)]})
    graph = builder.add_edge(START, "model").add_edge("model", "tools").add_edge("tools", "end").compile()
    assert attempt(graph, mock_tools={"pay": {"raises": TimeoutError}}, expected_output="sorry").passed
