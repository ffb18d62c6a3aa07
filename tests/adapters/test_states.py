"""The answer is told from the rest of a state, and a runnable is given what it takes."""

import json
from dataclasses import dataclass
from typing import TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents.structured_output import ToolStrategy
from langchain_classic.chains import RetrievalQA, create_retrieval_chain
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel

from proctor import EvalHarness, LangChainAgent, ProctorError, TestCase, Turn, load_cases, rescore
from proctor._util.values import plain
from proctor.model.states import answer_fields, answer_in
from proctor.scorers import JsonScorer, RegexScorer
from proctor.testing import ScriptedChatModel, tool_call

from support import write
from support.agents import agent_of, attempt, notes, scripted

MODEL = scripted("No idea.")
DOCUMENT = Document("Cusco is in the Andes.")
COUNTER = ScriptedChatModel(lambda messages: str(len(messages)))


class Atlas(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [DOCUMENT]


class Rag(TypedDict):
    question: str
    found: list[Document]
    draft: str
    answer: str


class Joke(BaseModel):
    topic: str
    joke: str = ""


class Ticket(TypedDict):
    query: str
    manual: str
    queue: str


def graph_of(state, node, **options):
    return StateGraph(state, **options).add_node("work", node).add_edge(START, "work")


@entrypoint()
def chat(messages: list[BaseMessage]):
    return add_messages(messages, MODEL.invoke(messages))


@entrypoint()
def keyed(inputs: MessagesState):
    return {"messages": [*inputs["messages"], MODEL.invoke(inputs["messages"])]}


RAG = graph_of(Rag, lambda state: {"found": [DOCUMENT], "draft": "Cusco?", "answer": MODEL.invoke("?")}).compile()
TICKETS = graph_of(Ticket, lambda state: {"manual": "Urgent: billing.", "queue": "sales"}).compile()
PROMPT = ChatPromptTemplate([("user", "{context} {input}")])


@pytest.mark.parametrize(
    "agent",
    [
        chat,
        keyed,
        RAG,
        lambda question: RAG.invoke({"question": question}),
        graph_of(Joke, lambda state: {"joke": "No idea."}).compile(),
        create_retrieval_chain(Atlas(), create_stuff_documents_chain(MODEL, PROMPT)),
        RunnablePassthrough.assign(context=lambda _: "Cusco").assign(said=PROMPT | MODEL),
        RetrievalQA.from_chain_type(MODEL, retriever=Atlas(), return_source_documents=True),
        lambda question: {"answer": "No idea.", "contexts": ["Cusco"]},
        lambda question: {"question": question, "summary": "No idea.", "intermediate_steps": ["Cusco"]},
    ],
)
def test_neither_the_question_nor_a_document_passes_for_the_answer(agent):
    checks = {
        "question": {"contains": "Lima"},
        "document": {"contains": "Cusco"},
        "pattern": {"scorers": [{"regex": {"pattern": "Lima|Cusco"}}]},
        "right": {"expected_output": "No idea."},
        "absent": {"not_contains": ["Lima", "Cusco"]},
    }
    extra = {"key_of_input": "topic"}
    cases = [TestCase(name, "Is it Lima?", **check, **extra) for name, check in checks.items()]
    for report in (EvalHarness(agent).run_suite(cases, out="run"), rescore("run")):
        assert [result.status for result in report.case_results] == ["failed"] * 3 + ["passed"] * 2
        assert {result.answer for result in report.case_results} == {"No idea."}


@pytest.mark.parametrize("scorer", ["exact", "json", JsonScorer(subset=True)])
def test_an_expected_mapping_names_the_fields_that_it_is_compared_with(scorer):
    for expected, passes in [({"queue": "sales"}, True), ({"queue": "billing"}, False), ({"team": "sales"}, False)]:
        assert attempt(TICKETS, expected_output=expected, settings={"scorer": scorer}).passed is passes


def test_a_function_scorer_still_gets_the_state():
    assert attempt(TICKETS, "q", settings={"scorer": lambda actual: actual["query"] == "q"}).passed


@pytest.mark.parametrize(
    "check", [{"contains": "billing"}, {"expected_output": "sales"}, {"accepted": ["sales", "shop"]}]
)
def test_an_unclear_answer_is_refused_before_the_run_or_else_not_passed(check):
    with pytest.raises(ProctorError, match=r"Case 'case': the answer may be any of manual, queue.*answer_path"):
        attempt(TICKETS, settings={"scorer": None}, **check)
    result = attempt(lambda text: TICKETS.invoke({"query": text}), settings={"scorer": None}, **check)
    assert (result.status, "answer_path" in result.error) == ("scorer_error", True)


def test_a_declared_output_is_a_structured_answer():
    class Routed(TypedDict):
        manual: str
        queue: str

    graph = graph_of(Ticket, lambda state: {"manual": "p. 7", "queue": "sales"}, output_schema=Routed).compile()
    assert attempt(graph, contains=["sales", "p. 7"]).passed


@pytest.mark.parametrize(
    ("agent", "path", "answer"),
    [
        (TICKETS, "queue", "sales"),
        (TICKETS.bind(version="v2"), "queue", "sales"),
        (RAG, "found.0.page_content", DOCUMENT.page_content),
        (agent_of(tool_call("lookup", order_id=1), "Done."), "messages.-2", "order 1 ships Friday"),
        (scripted('{"labels": ["spam"]}'), "labels.0", "spam"),
        (lambda text: {"step": {"input": "a", "output": "b"}}, "step", {"input": "a", "output": "b"}),
    ],
)
def test_a_path_picks_the_answer(agent, path, answer):
    cases = [TestCase("right", "go", answer), TestCase("wrong", "go", contains="billing")]
    for report in (EvalHarness(agent, answer_path=path).run_suite(cases, out="run"), rescore("run")):
        assert [(result.passed, result.answer) for result in report.case_results] == [(True, answer), (False, answer)]


def test_a_rescore_refuses_another_path():
    EvalHarness(TICKETS, answer_path="queue").run_suite([TestCase("a", "go", "sales")], out="run")
    assert rescore("run", answer_path="queue").passed == 1
    with pytest.raises(ProctorError, match="another answer_path"):
        rescore("run", answer_path="manual")


def test_an_evaluator_gets_the_picked_answer():
    def picked(outputs):
        return outputs["output"] == "go" and len(outputs["messages"]) == 2

    assert attempt(agent_of("Done."), settings={"answer_path": "messages.0", "scorer": picked}).passed


def test_a_wrong_path_is_named():
    with pytest.raises(ProctorError, match=r"answer_path: Unknown field 'queu'\. Did you mean 'queue'"):
        attempt(TICKETS, settings={"answer_path": "queu"})
    with pytest.raises(ProctorError, match="dots between them"):
        EvalHarness(TICKETS, answer_path="messages[-1]")
    result = attempt(lambda text: {"a": 1}, not_contains="x", settings={"answer_path": "b"})
    assert (result.status, "has no 'b', only the fields ['a']" in result.error) == ("error", True)


def test_the_name_of_a_field_is_not_a_part_of_the_answer():
    class Triage(BaseModel):
        urgent: bool
        note: str

    graph = agent_of(tool_call("Triage", urgent=False, note='Say "hi"\nlater'), response_format=ToolStrategy(Triage))
    assert not attempt(graph, contains="urgent").passed
    assert not attempt(graph, settings={"scorer": RegexScorer("urgent")}).passed
    assert not attempt(graph, contains="false say").passed
    assert not attempt(graph, not_contains='"hi" later').passed
    assert attempt(graph, not_contains="urgent", contains='say "hi" later').passed
    assert not attempt(lambda text: {"ann@example.com": 3}, not_contains="example.com").passed


def test_a_structured_answer_may_repeat_its_input():
    assert attempt(lambda order: {"order": order, "status": "sent", "eta": "Friday"}, contains="Friday").passed
    assert not attempt(lambda topic: {"question": "Why Lima?", "answer": "So."}, not_contains="Lima").passed


def test_each_turn_of_a_conversation_has_its_own_answer():
    graph = graph_of(Rag, lambda state: {"answer": str(len(state["question"]))}).compile()
    assert attempt(graph, turns=[Turn("a", "1"), Turn("bcd", "3", not_contains="bcd")]).passed


values = st.sampled_from(["q", "other", [DOCUMENT], AIMessage("reply"), [("user", "q")], None])
names = st.sampled_from(["question", "answer", "context", "notes", "result", "topic"])


@given(st.dictionaries(names, values), st.booleans())
def test_a_stored_state_has_the_same_answer_and_it_is_never_a_document(state, is_state):
    fields = answer_fields(state, "q", None, is_state)
    assert fields == answer_fields(plain(state), "q", None, is_state)
    answer = plain(answer_in(state, fields, False))
    assert answer == answer_in(plain(state), fields, False)
    assert not (is_state and "Cusco" in json.dumps(answer))


class Email(TypedDict):
    email_input: dict


class Triaged(Email):
    label: str


@pytest.mark.parametrize("options", [{}, {"input_schema": Email}])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"inputs": {"email_input": {"subject": "Hi"}}, "outputs": {"classification": "hi"}}'),
        ("a.csv", 'inputs,expected\n"{""email_input"": {""subject"": ""Hi""}}",hi'),
    ],
)
def test_a_langsmith_row_is_fitted_to_the_runnable(name, text, options):
    def triage(state: Triaged):
        return {"label": state["email_input"]["subject"].lower()}

    cases = load_cases(write(name, text))
    assert EvalHarness(graph_of(Triaged, triage, **options).compile()).run_suite(cases).passed == 1
    assert EvalHarness(lambda email: email["subject"].lower()).run_suite(cases).passed == 1


def test_a_column_of_an_export_names_its_key():
    graph = graph_of(Joke, lambda state: {"joke": state.topic.upper()}).compile()
    assert EvalHarness(graph).run_suite(load_cases(write("a.csv", "input_topic,output_joke\ncats,CATS"))).passed == 1


def test_a_graph_gets_its_default_context():
    @dataclass
    class Context:
        tone: str = "dry"

    @dataclass
    class Required:
        user: str

    def tone(state, runtime: Runtime):
        return {"answer": getattr(runtime.context, "tone", "none")}

    graph = graph_of(Rag, tone, context_schema=Context).compile()
    assert attempt(graph).answer == "dry"
    assert attempt(graph.bind(context=Context("warm"))).answer == "warm"
    assert "no context" in notes(attempt(graph_of(Rag, tone, context_schema=Required).compile()))


def remember(state, runtime: Runtime):
    count = len(runtime.store.search(("notes",)))
    runtime.store.put(("notes",), str(count), {})
    return {"answer": count}


@pytest.mark.parametrize("wrap", [lambda graph: graph, lambda graph: graph.with_retry()])
def test_each_attempt_has_a_fresh_store(wrap):
    seeded = InMemoryStore()
    seeded.put(("notes",), "seed", {})
    for store, first in [(None, 0), (seeded, 1)]:
        case = TestCase("a", turns=[Turn("x", first), Turn("y", first + 1)])
        harness = EvalHarness(wrap(graph_of(Rag, remember).compile(store=store)), repeats=3, concurrency=3)
        assert [result.passed for result in harness.run_suite([case]).case_results] == [True] * 3
    shared = LangChainAgent(wrap(graph_of(Rag, remember).compile(store=seeded)), share_store=True)
    assert [attempt(shared).answer, attempt(shared).answer] == [1, 2]


def with_history(runnable, **options):
    histories = {}
    return RunnableWithMessageHistory(
        runnable, lambda session: histories.setdefault(session, InMemoryChatMessageHistory()), **options
    )


@entrypoint()
def forgetful(messages: list[AnyMessage]):
    return COUNTER.invoke(messages)


@entrypoint()
def saving(messages, *, previous=None):
    messages = add_messages(previous or [], messages)
    return [*messages, COUNTER.invoke(messages)]


class Counted(MessagesState):
    turns: int


def count_turns(state: Counted):
    turns = state.get("turns", 0) + 1
    return {"turns": turns, "messages": [AIMessage(str(2 * turns - 1))]}


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "build",
    [
        lambda: with_history(COUNTER),
        lambda: with_history(
            ChatPromptTemplate([("placeholder", "{past}"), ("user", "{text}")]) | COUNTER,
            input_messages_key="text",
            history_messages_key="past",
        ).with_retry(),
        lambda: forgetful,
        lambda: saving,
        lambda: graph_of(Counted, count_turns, input_schema=MessagesState).compile(),
    ],
)
def test_an_attempt_has_a_history_of_its_own(build):
    report = EvalHarness(build(), repeats=2).run_suite([TestCase("a", turns=[Turn("x", "1"), Turn("y", "3")])])
    assert [(result.passed, result.reasons) for result in report.case_results] == [(True, [])] * 2
