"""A conversation that is cut short names the turn, and does not blame the one before."""

import asyncio

import pytest

from proctor import EvalHarness, TestCase, load_run, record_model_call
from proctor.testing import ScriptedChatModel


async def agent(message, history):
    record_model_call("model", input_tokens=1000 if message == "spend" else 1, output_tokens=1)
    if message == "crash":
        raise ValueError("boom")
    await asyncio.sleep(60 if message == "hang" else 0)
    return f"reply to {message}"


@pytest.mark.parametrize(("second", "status"), [("crash", "error"), ("hang", "timeout"), ("spend", "over_budget")])
def test_the_failing_turn_is_stored_and_reported(second, status):
    case = TestCase("chat", turns=[{"input": each} for each in ("hello", second, "bye")], max_tokens=100)
    EvalHarness(agent, timeout=1 if second == "hang" else None).run_suite([case], out="run")
    report = load_run("run")
    (result,) = report.case_results
    assert (result.status, result.to_dict()["failed_turn"]) == (status, {"number": 2, "input": second})
    assert result.reasons == [f"turn 2: {result.error}"]
    assert "turn 2: " in str(report) and "reply to hello" not in str(report)


def test_what_a_simulated_user_said_last_is_kept():
    user = ScriptedChatModel(lambda messages: "crash")
    case = TestCase("chat", "hello", goal="Get help", contains="reply")
    (result,) = EvalHarness(agent, simulated_user=user).run_suite([case]).case_results
    assert (result.failed_turn.number, result.failed_turn.input) == (2, "crash")


def test_a_conversation_that_ends_has_no_failed_turn():
    case = TestCase("chat", turns=[{"input": "hello"}, {"input": "bye", "expected": "no"}])
    (result,) = EvalHarness(agent).run_suite([case]).case_results
    assert (result.status, result.failed_turn) == ("failed", None)
