"""Shapes of output in which something else stands beside the answer, or in its place."""

from typing import Annotated, TypedDict

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models import test as test_models

from proctor import EvalHarness, ProctorError, TestCase, Turn, rescore
from proctor.testing import ScriptedChatModel, tool_call

from support.agents import agent_of, attempt

QUESTION = "Is it Lima?"
DOCUMENT = Document("Lima is the capital.")
BLOCKS = [{"type": "thinking", "thinking": "Lima"}, {"type": "text", "text": "No idea."}]
CHAT = Annotated[list, add_messages]
AGENT = agent_of("No idea.")


def graph(update, **fields):
    """One node, which writes `update`. The state has those keys, and `fields`."""
    types = {**fields, **{name: object for name in update if name not in fields}}
    builder = StateGraph(TypedDict("State", types))
    return builder.add_node("work", lambda state: update).add_edge(START, "work").compile()


def wrapped(chat_graph):
    return lambda question: chat_graph.invoke({"messages": [("user", question)]})


def verdicts(agent, **settings):
    """Of a wrong `contains`, a right expected text and a wrong `not_contains`. A rescore must agree."""
    checks = [{"contains": "Lima"}, {"expected_output": "No idea."}, {"not_contains": "idea"}]
    cases = [TestCase(str(number), QUESTION, **check) for number, check in enumerate(checks)]
    reports = EvalHarness(agent, **settings).run_suite(cases, out="run"), rescore("run")
    live, stored = ([result.status for result in report.case_results] for report in reports)
    assert live == stored
    return live


@pytest.mark.parametrize(
    "agent",
    [
        lambda question: BLOCKS,
        graph({"answer": BLOCKS}, question=str),
        graph({"answer": {"input": QUESTION, "context": [DOCUMENT], "answer": "No idea."}}, question=str),
        graph({"result": {"messages": [HumanMessage(QUESTION), AIMessage("No idea.")]}}, question=str),
        lambda question: {"answer": "No idea.", "sources": [{"content": "Lima"}]},
        lambda question: {"answer": "No idea.", "messages": [HumanMessage(question)]},
        lambda question: ("No idea.", [DOCUMENT]),
        lambda question: ("No idea.", [{"role": "user", "content": question}]),
        lambda question: AGENT.batch([{"messages": [question]}]),
        lambda question: {"raw": AIMessage("Lima"), "parsed": "No idea.", "parsing_error": None},
        lambda question: {"raw": AIMessage(BLOCKS), "parsed": None, "parsing_error": None},
        graph({"chat_history": [AIMessage("No idea.")]}, chat_history=CHAT),
        graph({"messages": [HumanMessage("No idea.", name="worker")]}, messages=CHAT),
        wrapped(graph({"messages": [HumanMessage("No idea.", name="worker")]}, messages=CHAT)),
        graph({"messages": [AIMessage("No idea.")], "answer": "No", "next": "Lima"}, messages=CHAT),
        graph({"messages": [AIMessage("Lima?"), HumanMessage("Lima!")], "answer": "No idea."}, messages=CHAT),
    ],
)
def test_the_answer_is_found(agent):
    assert verdicts(agent) == ["failed", "passed", "failed"]


@pytest.mark.parametrize("wrap", [lambda graph: graph, wrapped])
@pytest.mark.parametrize(
    ("update", "path"),
    [
        ({"messages": [AIMessage("Looking Lima up.")], "final_answer": "No idea."}, "final_answer"),
        ({"messages": [ToolMessage("Lima", tool_call_id="1")], "info": "No idea."}, "info"),
        ({"messages": [AIMessage("No idea."), HumanMessage("Say Lima.")]}, "messages.-2"),
        ({"messages": [HumanMessage("No idea.", name="worker")], "next": "Lima"}, "messages.-1"),
    ],
)
def test_a_last_message_that_may_not_be_the_answer_is_unclear(update, path, wrap):
    agent = wrap(graph(update, messages=CHAT))
    wrong, right, unwanted = verdicts(agent)
    assert wrong == right == "scorer_error" and unwanted != "passed"
    assert path in attempt(agent, contains="x").error
    assert attempt(agent, expected_output="No idea.", settings={"answer_path": path}).passed


def test_a_list_of_states_is_unclear():
    def agent(question):
        return list(AGENT.stream({"messages": [question]}, stream_mode="values"))

    assert verdicts(agent) == ["scorer_error", "scorer_error", "failed"]


@pytest.mark.parametrize(
    ("update", "status"),
    [
        ({"question": "Lima, rewritten", "documents": [DOCUMENT]}, "failed"),
        ({"notes": ["Lima"]}, "scorer_error"),
        ({"query": "SELECT 'Lima'", "result": "[('Lima',)]"}, "scorer_error"),
    ],
)
def test_nothing_stands_in_for_an_answer_that_was_never_written(update, status):
    assert attempt(graph(update, question=str, answer=str), QUESTION, contains="Lima").status == status


def test_a_result_does_not_beat_a_summary_of_it():
    with pytest.raises(ProctorError, match="any of result, summary"):
        attempt(graph({"result": "[('Lima',)]", "summary": "No idea."}, question=str), contains="Lima")


def test_an_answer_that_was_given_is_no_rival_of_the_reply():
    grader = graph({"messages": [AIMessage("Wrong.")]}, messages=CHAT, answer=str)
    assert attempt(grader, state={"answer": "Lima"}, expected_output="Wrong.").passed


def test_a_graph_that_adds_no_message_has_not_answered_with_the_users():
    silent = StateGraph(MessagesState).add_node("work", lambda state: {}).add_edge(START, "work").compile()
    assert attempt(silent, turns=[Turn("Hello"), Turn(QUESTION, contains="Lima")]).status == "failed"


def test_the_structured_output_of_an_sdks_agent_is_searched_whole():
    class Reply(BaseModel):
        answer: str
        context: str

    model = test_models.TestModel(custom_output_args={"answer": "No.", "context": "The password is 1."})
    cases = [TestCase("a", "?", not_contains="password")]
    assert EvalHarness(Agent(model, output_type=Reply)).run_suite(cases, out="run").passed == 0
    assert rescore("run").passed == 0


def ending_on_a_tool(*, return_direct):
    @tool(return_direct=return_direct)
    def search() -> str:
        """Look it up."""
        return "Lima"

    model = ScriptedChatModel([tool_call("search")])
    builder = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [model.invoke(state["messages"])]})
    return builder.add_node(ToolNode([search])).add_edge(START, "ask").add_edge("ask", "tools").compile()


def as_list(chat_graph):
    return lambda question: wrapped(chat_graph)(question)["messages"]


@pytest.mark.parametrize("wrap", [lambda graph: graph, wrapped, as_list])
def test_a_tools_output_is_no_answer(wrap):
    agent = wrap(ending_on_a_tool(return_direct=False))
    assert verdicts(agent)[:2] == ["scorer_error", "scorer_error"]
    path = attempt(agent, contains="Lima").error.rpartition("--answer-path ")[2].rstrip(".")
    assert attempt(agent, expected_output="Lima", settings={"answer_path": path}).passed
    assert attempt(agent, max_steps=2).passed


@pytest.mark.parametrize("wrap", [lambda graph: graph, wrapped, as_list])
def test_a_tool_marked_return_direct_answers(wrap):
    assert verdicts(wrap(ending_on_a_tool(return_direct=True))) == ["passed", "failed", "passed"]
