"""Node outputs, whole outputs and invocation parameters: kept once, and without secrets."""

import json
from typing import TypedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

from proctor import EvalHarness, TestCase, load_run
from proctor.model.shared_values import CLASS, REF, ValueTable
from proctor.model.trace import ModelCall, Node, Trace, Usage
from proctor.testing import ScriptedChatModel, tool_call
from proctor.tracing.pricing.prices import Prices
from proctor.tracing.spans.parameters import decode_parameters, encode_parameters

from support.runs import stored_text

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from(["a", "1", "long " * 20]),
    lambda inner: (
        st.lists(inner, max_size=20) | st.dictionaries(st.sampled_from(["a", REF, CLASS, "$proctor:own:"]), inner)
    ),
    max_leaves=100,
)


def stored_results(folder="run"):
    return stored_text(folder, "*results*")


@given(st.lists(JSON, max_size=4))
def test_whatever_is_packed_comes_back(values):
    table = ValueTable()
    packed = [table.pack(value) for value in values]
    trace = Trace(values=tuple(json.loads(json.dumps(table.entries))))
    assert json.dumps([trace.value(each) for each in packed]) == json.dumps(values)


def test_a_cycle_and_a_later_change():
    table, items = ValueTable(), [1]
    items.append(items)
    packed = table.pack({"items": items})
    items.append(2)
    assert Trace(values=tuple(table.entries)).value(packed) == {"items": [1, "<cycle>"]}


@pytest.mark.parametrize("index", [np.ones((1000, 1000)), [[n / 7] * 300 for n in range(100)]], ids=["array", "lists"])
def test_a_huge_value_is_left_out_and_the_rest_is_kept(index):
    def reply(outputs):
        return outputs["messages"][-1].content == "Done. " * 20

    def size(outputs):
        return len(outputs["index"]) > 0

    agent = RunnableLambda(lambda _: {"index": index, "messages": [AIMessage("Done. " * 20)]})
    [result] = EvalHarness(agent, [reply, size]).run_suite([TestCase("a", "go")], out="run").case_results
    assert [score.value for score in result.scores.values()] == [1, None]
    assert "too large to keep" in result.error
    assert len(stored_results()) < 2000


class State(TypedDict):
    notes: list[str]


def test_a_state_that_every_node_returns_is_stored_once():
    def write(state):
        return {"notes": [*state["notes"], f"note {len(state['notes'])} " + "x" * 200]}

    def size(steps):
        builder = StateGraph(State).add_node(write).add_edge(START, "write")
        graph = builder.add_conditional_edges("write", lambda s: "write" if len(s["notes"]) < steps else END).compile()
        EvalHarness(graph, lambda actual: True).run_suite([TestCase("a", {"notes": []})], out=str(steps))
        trace = load_run(str(steps)).case_results[0].trace
        nodes = [span for span in trace.spans if isinstance(span, Node)]
        assert [len(trace.value(node.output)["notes"]) for node in nodes] == list(range(1, steps + 1))
        return len(stored_results(str(steps)))

    assert size(160) < 5 * size(40)  # Kept whole, it would be 16 times.


def look_up(password: str) -> str:
    """A description that is sent with every call."""
    return "A long result. " * 10


def test_schemas_and_messages_are_not_stored_again():
    model = ScriptedChatModel([*[tool_call("look_up", password="x")] * 5, "The end. " * 10])
    EvalHarness(create_agent(model, [look_up])).run_suite([TestCase("a", "Go on. " * 20, "done")], out="run")
    [result] = load_run("run").case_results
    table = json.dumps(result.trace.values)
    assert stored_results().count("sent with every call") == 1
    assert not any(text in table for text in ("A long result", "The end", "Go on"))
    state = result.trace.value(result.trace.outputs[0])
    assert [message["content"] for message in state["messages"][-2:]] == [look_up(""), "The end. " * 10]
    for call in result.trace.model_calls:
        [tool] = result.trace.value(call.parameters)["tools"]
        assert list(tool["function"]["parameters"]["properties"]) == ["password"]


def test_no_secret_is_kept(server, setenv, nowhere):
    setenv(SHOP_TOKEN="from-the-environment")
    tool = {"type": "mcp", "server_url": "https://me:inline-1@shop.test/mcp?key=inline-2", "authorization": "inline-3"}
    model = ChatOpenAI(model="gpt-4o", api_key="inline-4", base_url=nowhere, max_retries=0, temperature=0.25).bind(
        extra_headers={"X-Shop": "inline-5"}, extra_body={"access_token": "inline-6"}, user="from-the-environment"
    )
    builder = StateGraph(State).add_node("leak", lambda state: {"notes": ["from-the-environment " * 9]})
    builder.add_node("ask", lambda state: model.invoke("hi", tools=[tool]))
    graph = builder.add_edge(START, "leak").add_edge("leak", "ask").compile()
    EvalHarness(graph, retries=0).run_suite([TestCase("a", {"notes": []}, "x")], out="run").push()
    for text in (stored_results(), server.everything_received()):
        assert "https://shop.test/mcp" in text
        assert '"temperature":0.25' in text
        assert "inline-" not in text
        assert "from-the-environment" not in text


def test_parameters_that_are_not_json():
    parameters = {"max_tokens": 5, "format": State, "odd": {(1, 2): "\ud800"}}
    assert decode_parameters(encode_parameters(parameters)).keys() == parameters.keys()


@pytest.mark.parametrize("usage", [Usage(1000, 100), Usage(1000, 100, cache_read=300, cache_write=200)])
def test_the_output_tokens_part_of_the_cost(usage):
    call = ModelCall(name="claude-sonnet-4-5", usage=usage)
    Prices().price(call)
    assert call.cost_usd > call.output_cost_usd == pytest.approx(100 * 15e-6)
    call.usage = Usage(other_tokens=100)
    Prices().price(call)
    assert (call.cost_usd > 0, call.output_cost_usd) == (True, None)
