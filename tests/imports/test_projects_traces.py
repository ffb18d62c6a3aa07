"""Agents that the real SDK traces into the stand-in for LangSmith, imported beside their live runs."""

import json
from datetime import UTC, datetime
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langsmith import traceable, tracing_context
from langsmith.wrappers import wrap_openai
from pydantic import BaseModel

from proctor import EvalHarness, ProctorError, TestCase, import_traces, rescore
from proctor._util.values import plain
from proctor.testing import ScriptedChatModel, tool_call

from support import write
from support.langsmith_server import LangSmithServer
from support.provider import Provider, Reply, call


class Faq(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("Fridays", id="faq")]


def get_order(id: int) -> str:
    """Look an order up."""
    return Faq().invoke(str(id))[0].page_content


def ask_expert(question: str) -> str:
    """Ask another agent."""
    return create_agent(model(["Yes."]), name="expert").invoke(asking(question))["messages"][-1].content


def model(script):
    return ScriptedChatModel(script, model_name="gpt-4o-mini", usage=(100, 10))


def asking(question):
    return {"messages": [("user", question)]}


def shop(last="Soon.", **options):
    script = [[tool_call("get_order", id=881), tool_call("nonsense")], tool_call("ask_expert", question="Sure?"), last]
    return create_agent(model(script), [get_order, ask_expert], **options)


@pytest.fixture
def server():
    with LangSmithServer() as server:
        yield server


def traced(server, work, **options):
    client = server.client(**options)
    with tracing_context(enabled=True, client=client, project_name="shop"):
        try:
            work()
        finally:
            client.flush()
            client.close()


def imported(server, **options):
    return import_traces("langsmith://shop", client=server.client(auto_batch_tracing=False), **options)


def checked(report, **checks):
    return rescore(report.path, cases=[case.replace(**checks) for case in report.cases]).case_results[0]


def outline(result):
    fields = ("name", "depth", "agent", "args", "status", "usage", "cost_usd", "query")
    spans = [repr([type(span), *(getattr(span, name, None) for name in fields)]) for span in result.trace.spans]
    calls = [(call.name, call.output) for call in result.tool_calls]
    return sorted(spans), calls, result.answer, result.steps_taken, result.tokens_used, result.trace.tools_hidden


def test_a_graph_imports_as_it_runs_live_over_several_pages(server):
    agent, server.largest_page = shop(), 7
    traced(server, lambda: [agent.invoke(asking(f"Where is {number}?")) for number in range(3)])
    live = EvalHarness(agent).run_case(TestCase("a", "Where is 0?", "Soon."))
    report = imported(server)
    assert [case.input_data for case in report.cases] == ["Where is 0?", "Where is 1?", "Where is 2?"]
    assert (live.steps_taken, live.tokens_used) == (7, 440)
    assert [outline(result) for result in report.case_results] == [outline(live)] * 3
    assert sum("query" in request.line for request in server.requests) > 4
    assert not [request for request in server.requests if request.line == "POST /runs/query"]
    root = server.runs[report.cases[0].case_id]
    assert report.case_results[0].started_at == datetime.fromisoformat(root["start_time"]).timestamp()
    assert checked(report, forbidden_tools=["refund"], max_tokens=440, documents=["faq"], nodes=["model"]).passed
    assert not checked(report, contains=["Fridays"]).passed


class Eta(BaseModel):
    day: str


class Rag(TypedDict):
    question: str
    documents: list
    answer: str


def structured():
    return create_agent(model([tool_call("Eta", day="Friday")]), [get_order], response_format=ToolStrategy(Eta))


def rag():
    graph = StateGraph(Rag).add_edge(START, "search").add_edge("search", "write")
    graph.add_node("search", lambda state: {"documents": Faq().invoke(state["question"])})
    return graph.add_node("write", lambda state: {"answer": model(["Soon."]).invoke("Well?").content}).compile()


@pytest.mark.parametrize(("build", "given"), [(structured, asking("Where?")), (rag, {"question": "Where?"})])
def test_only_the_answer_is_the_answer(server, build, given):
    traced(server, lambda: build().invoke(given))
    live = EvalHarness(build()).run_case(TestCase("a", "Where?", max_tokens=110))
    report = imported(server)
    [result] = report.case_results
    assert (report.cases[0].input_data, result.answer) == ("Where?", plain(live.answer))
    assert (outline(result)[:2], result.tokens_used) == (outline(live)[:2], 110)


def test_a_scored_log_with_no_times_can_be_pushed(server):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    report = rescore(import_traces(write("log.jsonl", json.dumps(messages))).path, lambda actual: actual == "Hello")
    report.push(client=server.client(auto_batch_tracing=False))
    assert len(server.runs_of(server.experiments()[0])) == 2


def test_time_filter_and_limit(server):
    agent, times = create_agent(model(["Soon."])), []

    def work():
        for number in range(4):
            times.append(datetime.now(UTC))
            agent.invoke(asking(str(number)), {"tags": ["odd" if number % 2 else "even"]})

    traced(server, work)

    def inputs(**options):
        return "".join(case.input_data for case in imported(server, **options).cases)

    assert (inputs(limit=2), inputs(filter="tags:odd"), inputs(filter="tags:even", limit=1)) == ("23", "13", "2")
    assert (inputs(since=times[1], until=times[3].isoformat()), inputs(since="1h")) == ("12", "0123")
    first_child = min(run["start_time"] for run in server.runs.values() if run.get("parent_run_id"))
    assert imported(server, until=first_child).total_tokens == 110
    for options, problem in [({"until": "1h"}, "There is no trace"), ({"filter": "?"}, "invalid filter")]:
        with pytest.raises(ProctorError, match=problem):
            imported(server, **options)
    with pytest.raises(ProctorError, match="no project 'other'"):
        import_traces("langsmith://other", client=server.client(auto_batch_tracing=False))


@pytest.mark.parametrize("hidden", ["hide_inputs", "hide_outputs"])
def test_a_trace_with_hidden_content_passes_nothing(server, hidden):
    traced(server, lambda: shop().invoke(asking("Where?")), **{hidden: True})
    result = checked(imported(server), forbidden_tools=["refund"])
    assert (result.status, result.trace.tools_hidden) == ("error", True)


@pytest.mark.parametrize("name", ["tools", "get_order", "ScriptedChatModel"])
def test_a_lost_run_is_a_gap(server, name):
    traced(server, lambda: shop().invoke(asking("Where?")))
    first = min((run for run in server.runs.values() if run["name"] == name), key=lambda run: run["start_time"])
    del server.runs[first["id"]]
    assert "cannot be verified" in checked(imported(server), max_tokens=999).error


def test_a_failed_a_paused_and_a_running_trace_have_no_answer(server):
    with pytest.raises(ValueError, match="Boom"):
        traced(server, lambda: shop(ValueError("Boom")).invoke(asking("Where?")))
    paused = shop(middleware=[HumanInTheLoopMiddleware({"get_order": True})], checkpointer=InMemorySaver())
    traced(server, lambda: paused.invoke(asking("Where?"), {"configurable": {"thread_id": "t"}}))
    traced(server, lambda: shop().invoke(asking("Where?"), {"run_name": "running"}))
    next(run for run in server.runs.values() if run["name"] == "running")["end_time"] = None
    report = imported(server)
    for result, word in zip(report.case_results, ("Boom", "paused", "unfinished"), strict=True):
        assert (word in result.error, result.answered, result.actual_output) == (True, False, None)
    assert report.cases[1].metadata["thread_id"] == "t"


def test_a_wrapped_sdk_and_traceable_tools(server):
    @traceable
    def agent(question):
        messages = [{"role": "user", "content": question}]
        tools = [{"type": "function", "function": {"name": "get_order"}}]
        openai.chat.completions.create(model="gpt-4o", messages=messages, tools=tools)
        traceable(get_order, run_type="tool")(id=881)
        return openai.chat.completions.create(model="gpt-4o", messages=messages)

    replies = iter([call("get_order", id=881), Reply("Soon.")])
    with Provider(lambda *_: next(replies)) as provider:
        openai = wrap_openai(provider.openai_client())
        traced(server, lambda: agent("Where?"))
    report = imported(server)
    result = checked(report, expected_output="Soon.", tools=[{"name": "get_order", "args": {"id": 881}}], max_steps=3)
    assert (report.cases[0].input_data, result.passed, result.tokens_used) == ("Where?", True, provider.tokens)
    assert result.tool_calls[0].output == "Fridays"
