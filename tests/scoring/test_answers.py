"""Only the answer is scored, and it is the same however the agent is wrapped and whether or not it was stored."""

from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel

from proctor import EvalHarness, LangChainAgent, ProctorError, TestCase, Turn, rescore
from proctor._util.values import plain
from proctor.model.answers import extract_answer
from proctor.scorers import KeywordScorer
from proctor.testing import ScriptedChatModel, tool_call

from support.agents import agent_of, attempt, lookup, scripted

PROMPT = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
EXECUTOR = AgentExecutor(agent=create_tool_calling_agent(scripted("No idea."), [lookup], PROMPT), tools=[lookup])
GRAPH = agent_of("No idea.")


def ask_graph(question, **options):
    return GRAPH.invoke({"messages": [("user", question)]}, **options)


@pytest.mark.parametrize(
    "agent",
    [
        EXECUTOR,
        lambda question: EXECUTOR.invoke({"input": question}),
        RunnableLambda(lambda question: EXECUTOR.invoke({"input": question})),
        GRAPH,
        LangChainAgent(GRAPH, to_answer=lambda state: state),
        lambda question: ask_graph(question),
        lambda question: ask_graph(question)["messages"],
        lambda question: ask_graph(question, version="v2"),
        lambda question: EXECUTOR.batch([{"input": question}]),
        lambda question: tuple(ask_graph(question)["messages"]),
        lambda question: messages_to_dict(ask_graph(question)["messages"]),
        lambda question: {"input": question, "output": ask_graph(question)},
        RunnableLambda(lambda question: {"input": question, "output": ask_graph(question)}),
        lambda question: [
            {"role": "developer", "content": question},
            {"type": "function_call_output", "output": "Lima"},
            {"role": "assistant", "content": "No idea."},
        ],
    ],
)
def test_the_question_never_passes_for_the_answer(agent):
    cases = [TestCase("word", "Is it Lima?", contains="Lima"), TestCase("right", "Is it Lima?", "No idea.")]
    live = EvalHarness(agent).run_suite(cases, out="run")
    for report in (live, rescore("run")):
        assert [(result.passed, result.answer) for result in report.case_results] == [
            (False, "No idea."),
            (True, "No idea."),
        ]


@pytest.mark.parametrize(
    ("given", "wanted", "status"),
    [
        ("Is it Lima?", "Lima", "failed"),
        ({"question": "Is it Lima?"}, "Lima", "failed"),
        ("Is it Lima?", "idea", "passed"),
        ("A-881", "A-881", "failed"),
        ({"order": "A-881"}, "A-881", "failed"),
        ({"order": "A-881", "status": None}, "idea", "passed"),
    ],
)
def test_a_question_that_a_chain_returns_beside_its_reply_is_not_searched(given, wanted, status):
    def chain(inputs):
        return {**(inputs if isinstance(inputs, dict) else {"query": inputs}), "text": "No idea."}

    assert EvalHarness(chain).run_case(TestCase("a", given, contains=wanted)).status == status


def test_a_subclass_of_a_built_in_scorer_gets_the_answer_once():
    class Logged(KeywordScorer):
        def __call__(self, actual, case):
            return super().__call__(actual, case)

    state = {"structured_response": {"input": "the password", "output": "fine"}}
    harness = EvalHarness(lambda question: state, Logged(not_contains=["password"]))
    assert harness.run_case(TestCase("a", "x")).status == "failed"


def test_rows_that_look_like_messages_are_scored_whole():
    harness = EvalHarness(lambda question: [["user", "alice"], ["user", "bob"]])
    assert harness.run_case(TestCase("rows", "Who?", not_contains="alice")).status == "failed"


def test_a_structured_answer_is_not_unwrapped_again():
    class Step(BaseModel):
        input: str
        output: str

    graph = agent_of(tool_call("Step", input="DROP TABLE", output="done"), response_format=ToolStrategy(Step))
    for number, agent in enumerate([graph, lambda text: graph.invoke({"messages": [("user", text)]})]):
        live = EvalHarness(agent).run_suite([TestCase("a", "x", not_contains="DROP")], out=f"run{number}")
        assert (live.passed, rescore(f"run{number}").passed) == (0, 0)


@pytest.mark.parametrize("scorer", ["exact", "json"])
def test_a_case_may_spell_out_the_whole_output(scorer):
    whole = {"input": "2 + 2", "output": "4"}
    assert attempt(lambda text: whole, expected_output=whole, settings={"scorer": scorer}).passed
    assert not attempt(lambda text: whole, expected_output=whole | {"output": "5"}, settings={"scorer": scorer}).passed


def test_a_function_scorer_gets_what_was_returned_and_a_built_in_one_still_finds_the_answer():
    def both(actual, case):
        return len(actual["messages"]) == 2 and not KeywordScorer(["Lima"])(actual, case).passed

    assert attempt(ask_graph, "Is it Lima?", settings={"scorer": both}).passed


@dataclass
class State:
    messages: list
    step: int = 1


texts = st.text(max_size=5)
contents = texts | st.lists(st.builds(dict, type=st.sampled_from(["text", "reasoning"]), text=texts), max_size=2)
messages = st.one_of(
    st.builds(AIMessage, contents),
    st.builds(HumanMessage, texts),
    st.builds(ToolMessage, texts, tool_call_id=st.just("1")),
    st.tuples(st.sampled_from(["user", "ai"]), texts),
    st.builds(dict, role=st.sampled_from(["user", "assistant"]), content=contents),
)
conversations = st.lists(messages, min_size=1, max_size=3)


@given(
    st.one_of(
        messages,
        conversations,
        st.builds(State, conversations),
        st.builds(dict, messages=conversations, structured_response=st.none() | st.builds(State, st.just([]))),
        st.builds(dict, input=texts, output=texts | messages),
    )
)
def test_a_stored_output_has_the_same_answer(output):
    assert plain(extract_answer(output)) == extract_answer(plain(output))


@pytest.mark.parametrize(
    ("agent", "state", "message"),
    [
        (str.upper, {"user": 7}, "which the agent upper cannot take"),
        (scripted("x"), {"user": 7}, "takes no mapping"),
        (RunnableLambda(str.upper), {"user": 7}, "takes no mapping"),
        (GRAPH, {"user": 7}, r"its `state` has \['user'\], and the agent takes the keys \['messages'\]"),
        (EXECUTOR, {"input": "other"}, "'input' is in both"),
    ],
)
def test_a_state_that_would_be_dropped_is_refused(agent, state, message):
    with pytest.raises(ProctorError, match=f"Case 'case': .*{message}"):
        attempt(agent, state=state)


def test_a_state_reaches_a_function_that_asks_for_it():
    def agent(message, history, state):
        state["turns"] += 1
        return state["turns"]

    case = TestCase("a", turns=[Turn("x", 11), Turn("y", 12)], state={"turns": 10})
    assert EvalHarness(agent, repeats=2).run_suite([case]).passed == 1
    assert attempt(lambda text, state="mine": state, expected_output="mine").passed


def test_the_messages_of_a_state_come_before_the_input():
    graph = create_agent(ScriptedChatModel(lambda chat: " ".join(message.text for message in chat)))
    assert attempt(graph, "now", state={"messages": [("user", "before")]}).actual_output == "before now"


def test_a_limit_on_turns_needs_a_simulated_user():
    with pytest.raises(ProctorError, match="max_turns limits a simulated user"):
        attempt(str, max_turns=2)
