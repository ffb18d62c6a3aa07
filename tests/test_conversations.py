from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from proctor import EvalHarness, ProctorError, TestCase, Turn
from proctor.scorers import JudgeScorer
from proctor.testing import ScriptedChatModel, tool_call

from support.agents import agent_of, attempt, scripted

RECALL = ScriptedChatModel(lambda messages: " ".join(each.content for each in messages if each.type == "human"))
TURNS = [Turn("a", "a"), {"input": "b", "expected": "a b"}, Turn("c").expect_output_contains("a b c")]
SESSIONS = {}


def with_history(message: str, history):
    return " ".join([*(each["content"] for each in history if each["role"] == "user"), message])


async def with_session(message, session_id):
    SESSIONS.setdefault(session_id, []).append(message)
    return " ".join(SESSIONS[session_id])


@pytest.mark.parametrize(
    "agent",
    [
        with_history,
        with_session,
        lambda messages: RECALL.invoke(messages),
        RECALL,
        create_agent(RECALL),
        create_agent(RECALL, checkpointer=InMemorySaver()),
    ],
)
def test_turns_share_a_history_that_is_fresh_for_each_attempt(agent):
    report = EvalHarness(agent, repeats=2, concurrency=2).run_suite([TestCase("chat", turns=TURNS)])
    assert [(each.reasons, len(each.conversation)) for each in report.case_results] == [([], 3), ([], 3)]


def test_a_function_that_could_not_follow_is_refused():
    def forgetful(message: str):
        return message

    with pytest.raises(ProctorError, match="Add a `history` parameter"):
        attempt(forgetful, turns=TURNS)


def test_other_state_is_seeded_and_carried_over():
    class State(MessagesState):
        total: Annotated[int, lambda old, new: old + new]

    def add(state):
        return {"total": 1, "messages": [("ai", str(state["total"]))]}

    graph = StateGraph(State).add_node(add).add_edge(START, "add").compile()
    assert attempt(graph, turns=[Turn("x", 10), Turn("y", 11)], state={"total": 10}, expected_output=11).passed


def test_each_turn_is_held_to_its_own_calls_and_the_case_to_all():
    agent = agent_of("Which order?", tool_call("lookup", order_id=7), "Friday")
    good = [Turn("Where?").expect_no_tools(), Turn("7", "Friday").expect_tool_call("lookup")]
    assert attempt(agent, turns=good, tools=["lookup"], max_steps=4, expected_output="Friday").passed
    result = attempt(agent, turns=[Turn("Where?").expect_tool_call("lookup"), Turn("7")])
    assert result.reasons == ["trajectory: turn 1: missing lookup"]
    assert attempt(agent, turns=good, max_steps=3).status == "over_budget"


def test_a_threshold_applies_to_the_mean_over_turns():
    case = TestCase("a", turns=[Turn("a", "a"), Turn("b", "wrong")], scorers=["exact"])
    harness = EvalHarness(with_history)
    assert [harness.run_case(case.replace(thresholds={"exact": at})).passed for at in (0.5, 0.6)] == [True, False]


def test_a_turn_can_answer_an_approval():
    lookup = tool_call("lookup", order_id=7)
    agent = agent_of("Sure?", lookup, "Done", middleware=[HumanInTheLoopMiddleware({"lookup": True})])
    assert attempt(agent, turns=["Look", Turn("Yes", approve=True)], expected_output="Done").passed
    assert attempt(agent, turns=["Look", "Yes", "Thanks"]).status == "interrupted"


def goal_run(user, scorer=lambda actual: True, **case):
    agent = agent_of("Which order?", tool_call("lookup", order_id=7), "Friday")
    return EvalHarness(agent, scorer, simulated_user=user).run_suite([TestCase("a", goal="Find order 7.", **case)])


def test_a_simulated_user_pursues_its_goal_at_its_own_expense():
    seen = []
    judge = ScriptedChatModel(lambda messages: seen.append(messages[1].content) or '{"reason": "Met.", "score": 1}')
    report = goal_run(scripted("Where is it?", "7", "[DONE]", usage=(5, 1)), JudgeScorer(judge), tools=["lookup"])
    assert report.case_results[0].conversation == (("Where is it?", "Which order?"), ("7", "Friday"))
    assert (report.passed, report.total_tokens, report.user_spend.tokens) == (1, 330, 18)
    assert all(text in seen[0] for text in ("Find order 7.", "Which order?"))


def test_a_simulated_users_thinking_neither_reaches_the_agent_nor_ends_the_conversation():
    report = goal_run(scripted("<think>I want order 7, so not [DONE] yet.</think>Where is it?", "[DONE]"), contains="?")
    assert [said for said, _ in report.case_results[0].conversation] == ["Where is it?"]


def test_a_simulated_users_turns_are_bounded():
    result = goal_run(scripted("And?"), input_data="Hello", max_turns=3).case_results[0]
    assert [said for said, _ in result.conversation] == ["Hello", "And?", "And?"]


def test_a_simulated_user_that_fails_or_is_missing_is_named():
    assert "simulated user failed: ValueError: down" in goal_run(scripted(ValueError("down"))).case_results[0].error
    with pytest.raises(ProctorError, match="simulated_user"):
        goal_run(None)
