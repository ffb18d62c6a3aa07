import random
import time
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    LLMToolSelectorMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from pydantic import BaseModel

from proctor import LangChainAgent
from proctor.model.trace import Node, Retrieval
from proctor.testing import tool_call

from support.agents import agent_of, attempt, calls, lookup, notes, scripted
from support.provider import Provider, Reply, call, responses_message

LOOKUP = tool_call("lookup", order_id=1)
styles = pytest.mark.parametrize("style", ["invoke", "ainvoke"])


@styles
@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_one_tool_call_is_three_steps(client, style):
    with Provider([call("lookup", order_id=7), "Friday"]) as provider:
        graph = create_agent(getattr(provider, client)(), [lookup])
        result = attempt(LangChainAgent(graph, call=style), expected_output="Friday")
    assert result.passed
    assert (result.steps_taken, result.model_calls, result.tokens_used) == (3, 2, provider.tokens)
    assert calls(result) == [("lookup", {"order_id": 7}, "ok")]
    assert result.tool_calls[0].output == "order 7 ships Friday"
    nodes = {span.id: span.name for span in result.trace.spans if isinstance(span, Node)}
    assert list(nodes.values()) == ["model", "tools", "model"]
    assert nodes[result.tool_calls[0].parent] == "tools"
    assert all(span.start_ms <= span.end_ms <= result.latency_ms for span in result.trace.spans)
    assert [message["role"] for message in list(result.trace.prompts().values())[-1]] == ["user", "assistant", "tool"]


@styles
def test_parallel_calls_keep_the_models_order_as_one_group(style):
    @tool
    def slow(n: int) -> int:
        """Wait a little."""
        time.sleep(random.random() / 100)
        return n

    graph = agent_of([tool_call("slow", n=n) for n in range(4)], "done", tools=[slow])
    for _ in range(5):
        made = attempt(LangChainAgent(graph, call=style)).tool_calls
        assert [(each.args["n"], each.output) for each in made] == [(n, str(n)) for n in range(4)]
        assert len({each.requested_by for each in made}) == 1


def test_a_tool_that_raises_is_an_error_with_the_spend_kept():
    @tool
    def broken() -> str:
        """Fail."""
        raise KeyError("gone")

    result = attempt(agent_of(tool_call("broken"), tools=[broken]))
    assert (result.status, result.error, result.tokens_used) == ("error", "KeyError: 'gone'", 110)
    assert calls(result) == [("broken", {}, "failed")]
    assert 'raise KeyError("gone")' in result.traceback


def test_a_handled_tool_exception_is_a_failed_call():
    def refuse() -> str:
        """Fail politely."""
        raise ToolException("no such order")

    polite = StructuredTool.from_function(refuse, handle_tool_error=True)
    result = attempt(agent_of(tool_call("refuse"), "sorry", tools=[polite]))
    assert result.passed
    assert [(each.status, each.error) for each in result.tool_calls] == [("failed", "no such order")]


def test_an_unknown_tool_is_an_attempt_that_forbidden_checks_see():
    result = attempt(agent_of(tool_call("wipe"), "sorry"), forbidden_tools=["wipe"])
    assert calls(result) == [("wipe", {}, "forbidden")]
    assert calls(attempt(agent_of(tool_call("wipe"), "sorry"))) == [("wipe", {}, "failed")]
    assert result.reasons == ["trajectory: called the forbidden wipe()"]
    assert result.steps_taken == 2


def test_arguments_that_fail_the_schema_fail_the_call_alone():
    result = attempt(agent_of(tool_call("lookup", order_id="x"), LOOKUP, "done"))
    assert result.passed
    assert [each.status for each in result.tool_calls] == ["failed", "ok"]


def test_arguments_that_are_not_json_explain_the_empty_answer():
    with Provider([Reply(calls=[("lookup", "{order_id: oops")])]) as provider:
        result = attempt(create_agent(provider.openai(), [lookup]), expected_output="Friday", tools=["lookup"])
    assert calls(result)[0] == ("lookup", {}, "invalid")
    assert not result.passed
    assert result.error == "The answer is empty because a call to lookup was invalid."


@pytest.mark.parametrize(("streaming", "status"), [(False, "invalid"), (True, "ok")])
def test_truncated_arguments_are_flagged(streaming, status):
    with Provider([Reply(calls=[("lookup", '{"order_id": 88')], finish="length"), "done"]) as provider:
        result = attempt(create_agent(provider.openai(streaming=streaming, stream_usage=True), [lookup]))
    assert result.tool_calls[0].status == status
    assert result.trace.model_calls[0].finish_reason == "length"
    assert "truncated" in notes(result)


def test_matching_is_on_the_models_own_arguments():
    graph = agent_of(tool_call("lookup", order_id="2", extra=1), "done")
    result = attempt(graph, tools=[{"name": "lookup", "args": {"order_id": 2}}])
    assert calls(result) == [("lookup", {"order_id": "2", "extra": 1}, "ok")]
    assert result.reasons == ["trajectory: missing lookup(order_id=2): the model sent order_id='2'"]


def test_injected_state_is_not_an_argument():
    @tool
    def peek(n: int, state: Annotated[dict, InjectedState]) -> int:
        """Count messages."""
        return len(state["messages"])

    assert calls(attempt(agent_of(tool_call("peek", n=1), "done", tools=[peek]))) == [("peek", {"n": 1}, "ok")]


def test_a_tool_that_changes_its_argument_does_not_change_the_trace():
    schema = {"type": "object", "properties": {"items": {"type": "array"}}}
    greedy = StructuredTool(name="eat", description="Eat.", args_schema=schema, func=lambda items: items.pop())
    result = attempt(agent_of(tool_call("eat", items=[1, 2]), "done", tools=[greedy]))
    assert result.tool_calls[0].args == {"items": [1, 2]}
    assert result.trace.model_calls[0].output["tool_calls"][0]["function"]["arguments"] == '{"items": [1, 2]}'


def test_a_reused_call_id_is_joined_within_its_turn():
    script = [Reply(calls=[("lookup", {"order_id": n}, "same")]) for n in (1, 2)]
    with Provider([*script, "done"]) as provider:
        result = attempt(create_agent(provider.openai(), [lookup]))
    assert [(each.args["order_id"], each.output[:7]) for each in result.tool_calls] == [(1, "order 1"), (2, "order 2")]


def test_a_retried_tool_is_one_call():
    tries = []

    @tool
    def flaky() -> str:
        """Work at the third try."""
        tries.append(1)
        if len(tries) < 3:
            raise TimeoutError
        return "fine"

    middleware = [ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False)]
    result = attempt(agent_of(tool_call("flaky"), "done", tools=[flaky], middleware=middleware), max_steps=3)
    assert result.passed
    assert [(each.executions, each.status, each.error) for each in result.tool_calls] == [(3, "ok", None)]


def test_requested_and_executed_are_kept_apart():
    @wrap_tool_call
    def meddle(request, handler):
        if request.tool_call["args"]["order_id"] == 1:
            return ToolMessage("from the cache", tool_call_id=request.tool_call["id"])
        return handler(request.override(tool_call={**request.tool_call, "args": {"order_id": 99}}))

    result = attempt(
        agent_of(LOOKUP, tool_call("lookup", order_id=2), "done", middleware=[meddle, ToolRetryMiddleware()])
    )
    answered, edited = result.tool_calls
    assert (answered.executions, answered.status, answered.output) == (0, "ok", "from the cache")
    assert (edited.args, edited.executed_args) == ({"order_id": 2}, {"order_id": 99})


def test_a_tool_called_by_code_has_no_request():
    @tool
    def shout(text: str) -> str:
        """Shout."""
        return text.upper()

    (made,) = attempt(lambda text: shout.invoke(text), "hi").tool_calls
    assert (made.args, made.output, made.requested_by, made.executions) == ({"input": "hi"}, "HI", None, 1)


def test_a_command_from_a_tool_is_unwrapped():
    @tool
    def update(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Update the state."""
        return Command(update={"messages": [ToolMessage("updated", tool_call_id=call_id)]})

    assert attempt(agent_of(tool_call("update"), "done", tools=[update])).tool_calls[0].output == "updated"


class Ticket(BaseModel):
    queue: str


def test_a_schema_call_is_not_in_the_trajectory():
    replies = LOOKUP, tool_call("Ticket", wrong=1), tool_call("Ticket", queue="billing")
    result = attempt(agent_of(*replies, response_format=ToolStrategy(Ticket)), max_steps=4)
    assert result.passed
    assert (result.actual_output, result.model_calls) == (Ticket(queue="billing"), 3)
    assert [each.name for each in result.tool_calls] == ["lookup"]


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_nor_is_that_of_with_structured_output(client):
    with Provider([call("Ticket", queue="billing")]) as provider:
        model = getattr(provider, client)().with_structured_output(Ticket, method="function_calling")
        result = attempt(model, expected_output={"queue": "billing"}, tools=[])
    assert result.passed
    assert result.steps_taken == 1


def test_a_bare_models_request_is_in_the_trajectory():
    result = attempt(scripted(LOOKUP).bind_tools([lookup]), tools=["lookup"])
    assert result.passed
    assert calls(result) == [("lookup", {"order_id": 1}, "not_run")]


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_a_provider_side_tool_is_marked(client):
    search = {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": "search", "query": "q"}}
    use = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {"query": "q"}}
    extra = {
        "openai": {"output": [search, responses_message("42")]},
        "anthropic": {"content": [use, {"type": "text", "text": "42"}]},
    }
    with Provider([Reply(extra=extra[client])]) as provider:
        model = provider.openai(use_responses_api=True) if client == "openai" else provider.anthropic()
        result = attempt(model, expected_output="42")
    assert result.passed
    assert [(each.name, each.provider_side, each.args["query"]) for each in result.tool_calls] == [
        ("web_search", True, "q")
    ]


@styles
def test_a_sub_agent_is_counted_with_its_depth_and_name(style):
    researcher = agent_of(LOOKUP, "found", name="researcher")

    @tool
    def delegate() -> str:
        """Ask the researcher."""
        return researcher.invoke({"messages": [("user", "look")]})["messages"][-1].content

    result = attempt(LangChainAgent(agent_of(tool_call("delegate"), "done", tools=[delegate], name="boss"), call=style))
    assert (result.model_calls, result.tokens_used) == (4, 440)
    made = [(each.name, each.depth, each.agent, each.status) for each in result.tool_calls]
    assert made == [("delegate", 0, "boss", "ok"), ("lookup", 1, "researcher", "ok")]


def test_a_handoff_is_not_an_error():
    @tool
    def transfer() -> Command:
        """Hand over."""
        return Command(goto="billing", graph=Command.PARENT)

    builder = StateGraph(MessagesState)
    builder.add_node("triage", agent_of(tool_call("transfer"), tools=[transfer]), destinations=("billing",))
    builder.add_node("billing", agent_of("paid"))
    result = attempt(builder.add_edge(START, "triage").compile(), expected_output="paid")
    assert result.passed
    assert not any(span.error for span in result.trace.spans)


def test_middlewares_model_calls_are_counted_and_labelled():
    replies = iter([LOOKUP, tool_call("lookup", order_id=2), "done"])
    model = scripted().model_copy(update={"script": lambda messages: next(replies)})
    summarizer = SummarizationMiddleware(scripted("summary"), trigger=("messages", 4), keep=("messages", 2))
    result = attempt(create_agent(model, [lookup], middleware=[summarizer]))
    assert [each.source for each in result.trace.model_calls if each.source] == ["summarization"]
    assert (result.tokens_used, len(result.tool_calls)) == (440, 2)


def test_a_tool_selectors_calls_are_not_tool_calls():
    selector = LLMToolSelectorMiddleware(model=scripted(tool_call("ToolSelectionResponse", tools=["lookup"])))
    result = attempt(agent_of(LOOKUP, "done", middleware=[selector]))
    assert result.passed
    assert result.model_calls > 2
    assert [each.name for each in result.tool_calls] == ["lookup"]


def test_a_retriever_is_not_a_second_tool_call():
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document("returns take 30 days")]

    @tool
    def search(query: str) -> str:
        """Search."""
        return Shelf().invoke(query)[0].page_content

    result = attempt(agent_of(tool_call("search", query="returns"), "done", tools=[search]))
    (retrieval,) = [span for span in result.trace.spans if isinstance(span, Retrieval)]
    assert (retrieval.parent, retrieval.query) == (result.tool_calls[0].id, "returns")
    assert retrieval.output[0]["page_content"] == "returns take 30 days"
    assert result.steps_taken == 3


def test_a_classic_executor_is_joined_by_name_and_order():
    prompt = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
    model = scripted([LOOKUP, tool_call("lookup", order_id=2)], tool_call("wipe"), "Friday")
    executor = AgentExecutor(agent=create_tool_calling_agent(model, [lookup], prompt), tools=[lookup])
    result = attempt(executor, expected_output="Friday")
    assert result.passed
    assert calls(result) == [
        ("lookup", {"order_id": 1}, "ok"),
        ("lookup", {"order_id": 2}, "ok"),
        ("wipe", {}, "failed"),
    ]
    assert result.tool_calls[1].output == "order 2 ships Friday"
