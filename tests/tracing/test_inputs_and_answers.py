import sqlite3
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from proctor import EvalHarness, LangChainAgent, ProctorError, TestCase
from proctor.testing import ScriptedChatModel, tool_call

from support.agents import agent_of, attempt, notes
from support.provider import Provider, Reply, responses_message

ECHO = ScriptedChatModel(lambda messages: messages[-1].content)
PROMPT = ChatPromptTemplate([("user", "Q: {question}")])


class State(TypedDict):
    question: str
    answer: str


class Pair(TypedDict):
    style: str
    topic: str


def plain_graph(node, state=State):
    return StateGraph(state).add_node("reply", node).add_edge(START, "reply").compile()


@pytest.mark.parametrize(
    ("runnable", "given", "answer"),
    [
        (ECHO, "hi", "hi"),
        (ECHO, [{"role": "user", "content": "hi"}], "hi"),
        (ECHO.with_retry(), {"messages": [("user", "hi")]}, "hi"),
        (PROMPT | ECHO, "hi", "Q: hi"),
        (PROMPT | ECHO | StrOutputParser(), {"question": "hi"}, "Q: hi"),
        ({"question": RunnablePassthrough()} | PROMPT | ECHO, "hi", "Q: hi"),
        (RunnableLambda(lambda text: text.upper()), "hi", "HI"),
        (create_agent(ECHO), "hi", "hi"),
        (create_agent(ECHO), 42, "42"),
        (create_agent(ECHO), {"question": "hi"}, "hi"),
        (PROMPT | ECHO, {"query": "hi"}, "Q: hi"),
        (plain_graph(lambda state: {"answer": "A"}), "hi", {"question": "hi", "answer": "A"}),
        (create_agent(ECHO).with_retry(), [("user", "hi")], "hi"),
        (create_agent(ECHO), {"messages": [{"role": "user", "content": "hi"}]}, "hi"),
        (plain_graph(lambda state: {"answer": "A"}), {"question": "hi"}, {"question": "hi", "answer": "A"}),
    ],
)
def test_clear_shapes_need_no_set_up(runnable, given, answer):
    result = attempt(runnable, given)
    assert (result.error, result.actual_output, type(result.actual_output)) == (None, answer, type(answer))


@pytest.mark.parametrize(
    ("runnable", "given", "message"),
    [
        (create_agent(ECHO), {"city": "hi"}, r"takes the keys \['messages'\], not \['city'\]"),
        (PROMPT | ECHO, {"city": "hi"}, r"lacks \['question'\]"),
        (plain_graph(lambda state: {}, Pair), "hi", r"takes the keys \['style', 'topic'\].*to_input"),
    ],
)
def test_a_wrong_shape_is_refused_before_any_case_runs(runnable, given, message):
    scored = []
    good = {"question": "x", "messages": ["x"], "topic": "x"}
    harness = EvalHarness(runnable, lambda actual: not scored.append(actual))
    with pytest.raises(ProctorError, match=f"Case 'bad': .*{message}"):
        harness.run_suite([TestCase("good", good), TestCase("bad", given)])
    assert not scored


def test_mappers_spell_out_the_rest():
    graph = plain_graph(lambda state: {"answer": state["question"].upper()})
    agent = LangChainAgent(graph, to_input=lambda text: {"question": text}, to_answer=lambda state: state["answer"])
    assert attempt(agent, "hi", expected_output="HI").passed


def test_the_callers_messages_are_not_written_to():
    message = HumanMessage("hi")
    message.id = None
    assert attempt(create_agent(ECHO), [message], expected_output="hi").passed
    assert message.id is None


def test_context_can_differ_by_case():
    @dataclass
    class Context:
        user: str

    @tool(return_direct=True)
    def whoami(runtime: ToolRuntime[Context]) -> dict:
        """Say who is asking."""
        return {"user": runtime.context.user}

    graph = agent_of(tool_call("whoami"), tools=[whoami], context_schema=Context)
    agent = LangChainAgent(graph, context=lambda case: Context(case.metadata["user"]))
    assert attempt(agent, metadata={"user": "u1"}).actual_output == '{"user": "u1"}'


def test_commentary_is_not_joined_to_the_final_answer():
    output = [responses_message("Let me check.", phase="commentary"), responses_message("42", phase="final_answer")]
    with Provider([Reply(extra={"output": output})]) as provider:
        assert attempt(provider.openai(use_responses_api=True)).actual_output == "42"


def test_prose_in_place_of_a_structured_response_is_flagged():
    class Ticket(BaseModel):
        queue: str

    result = attempt(agent_of("It is billing.", response_format=ToolStrategy(Ticket)), max_steps=3)
    assert result.actual_output == "It is billing."
    assert "structured_response is None" in notes(result)


def test_a_v2_output_is_unwrapped():
    assert attempt(create_agent(ECHO).bind(version="v2"), "hi").actual_output == "hi"


def test_sync_only_parts_fall_back_to_invoke_before_anything_is_paid():
    @wrap_model_call
    def sync_only(request, handler):
        return handler(request)

    saver = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    for options in ({"middleware": [sync_only]}, {"checkpointer": saver}):
        result = attempt(create_agent(ECHO, **options), "hi", expected_output="hi")
        assert (result.passed, result.model_calls) == (True, 1)
    assert attempt(LangChainAgent(create_agent(ECHO, middleware=[sync_only]), call="ainvoke")).status == "error"


def graph_with_a_sync_only_agent(first_node, **options):
    """Only a question gets past `first_node` to the agent, which repeats the whole conversation."""
    model = ScriptedChatModel(lambda messages: " ".join(message.text for message in messages))
    agent = create_agent(model, middleware=[wrap_model_call(lambda request, handler: handler(request))])
    graph = StateGraph(MessagesState).add_node("first", first_node).add_node("agent", agent).add_edge(START, "first")
    graph.add_conditional_edges("first", lambda state: "agent" if "?" in state["messages"][-1].text else END)
    return graph.compile(**options)


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_a_fall_back_to_invoke_in_a_later_turn_keeps_the_conversation(checkpointer):
    graph = graph_with_a_sync_only_agent(lambda state: {}, checkpointer=checkpointer)
    result = EvalHarness(graph).run_case(TestCase("a", turns=["PIN 1234.", "What?"], not_contains="1234"))
    assert (result.status, result.answer) == ("failed", "PIN 1234. What?")
    assert [span.name for span in result.trace.spans] == ["first", "first", "agent", "model", "scripted"]


def test_a_fall_back_to_invoke_after_an_approval_keeps_the_decision():
    graph = graph_with_a_sync_only_agent(lambda state: {"messages": [("user", interrupt("Go on?"))]})
    assert attempt(graph, "Hi.", approve="Why?", expected_output="Hi. Why?").passed


def test_a_chain_that_cannot_fall_back_in_a_later_turn_is_an_error():
    graph = graph_with_a_sync_only_agent(lambda state: {}, checkpointer=InMemorySaver())
    chain = graph | (lambda state: state["messages"][-1].text)
    case = TestCase("a", turns=["PIN 1234.", "What?"], not_contains="1234")
    assert 'call="invoke"' in EvalHarness(chain).run_case(case).error


def test_only_true_passes_a_breakpoint():
    graph = graph_with_a_sync_only_agent(lambda state: {}, interrupt_before=["first"])
    statuses = [attempt(graph, "Hi?", approve=approve, contains="Hi").status for approve in (True, False, "deny")]
    assert statuses == ["passed", "interrupted", "interrupted"]


def test_async_only_parts_work():
    @tool
    async def fetch() -> str:
        """Fetch."""
        return "fetched"

    async def node(state):
        return {"answer": "A"}

    assert attempt(agent_of(tool_call("fetch"), "done", tools=[fetch])).tool_calls[0].output == "fetched"
    assert attempt(plain_graph(node), {"question": "q"}).passed


def test_a_graph_of_plain_functions_stays_on_the_callers_thread():
    database = sqlite3.connect(":memory:")
    graph = plain_graph(lambda state: {"answer": database.execute("select 'A'").fetchone()[0]})
    assert attempt(graph, {"question": "q"}, settings={"timeout": None}).actual_output["answer"] == "A"


def test_of_a_returned_state_only_the_last_message_is_the_answer():
    graph = agent_of("no idea")
    result = attempt(lambda text: graph.invoke({"messages": [("user", text)]}), "Say Paris", contains="Paris")
    assert result.reasons == ["keyword: missing 'Paris' in 'no idea'"]


def test_a_graph_that_adds_no_message_does_not_answer_with_the_question():
    class Notes(MessagesState):
        verdict: str

    graph = StateGraph(Notes).add_node("judge", lambda state: {"verdict": "no"}).add_edge(START, "judge").compile()
    for agent in (graph, lambda text: graph.invoke({"messages": [("user", text)]})):
        assert not attempt(agent, "Say Paris", contains="Paris").passed
        assert attempt(agent, "Say Paris", expected_output={"verdict": "no"}).passed
