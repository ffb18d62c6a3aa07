"""Evaluators written for LangSmith, openevals and agentevals work as scorers, unchanged."""

import pytest
from agentevals.trajectory.llm import create_trajectory_llm_as_judge
from agentevals.trajectory.match import create_async_trajectory_match_evaluator, create_trajectory_match_evaluator
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langsmith.evaluation import EvaluationResult, RunEvaluator, run_evaluator
from openevals.exact import exact_match, exact_match_async
from openevals.json import create_json_match_evaluator
from openevals.llm import create_llm_as_judge
from openevals.prompts import CORRECTNESS_PROMPT

from proctor import EvalHarness, TestCase
from proctor.scorers import on_messages
from proctor.testing import ScriptedChatModel, tool_call

CASE = TestCase("capital", {"question": "France?"}, {"city": "Paris", "river": "Seine"}, metadata={"level": 1})


def target(inputs):
    return {"city": "Paris", "river": "Loire"}


def verdicts(scorer, agent=target, case=CASE):
    result = EvalHarness(agent, scorer).run_case(case)
    assert result.status in ("passed", "failed"), result.reasons
    return {name: score.reason if score.value is None else score.value for name, score in result.scores.items()}


def by_name(inputs, outputs, reference_outputs):
    return inputs == {"question": "France?"} and outputs["city"] == reference_outputs["city"]


async def keyword_only(*, outputs, attachments, strict=True):
    return {"key": "rivers", "score": 0.5, "comment": outputs["river"]}


def objects(run, example):
    return run.outputs["city"] == example.outputs["city"] and run.error is None and example.metadata == {"level": 1}


def older_names(root_run, example):
    return EvaluationResult(key="old", score=root_run.inputs == example.inputs)


def several(outputs):
    return {"results": [EvaluationResult(key="a", score=1), {"key": "b", "value": "long"}]}


def listed(outputs):
    return [{"key": "a", "score": True}, {"key": "b", "score": False}]


@run_evaluator
def decorated(run, example):
    return {"key": "city", "score": run.outputs["city"] == example.outputs["city"]}


@run_evaluator
async def decorated_async(outputs, reference_outputs):
    return outputs == reference_outputs


class Subclass(RunEvaluator):
    def evaluate_run(self, run, example=None, evaluator_run_id=None):
        return EvaluationResult(key="river", score=run.outputs["river"] == example.outputs["river"])


@pytest.mark.parametrize(
    ("evaluator", "expected"),
    [
        (by_name, {"by_name": 1}),
        (keyword_only, {"rivers": 0.5}),
        (objects, {"objects": 1}),
        (older_names, {"old": 1}),
        (several, {"a": 1, "b": "long"}),
        (listed, {"a": 1, "b": 0}),
        (decorated, {"city": 1}),
        (decorated_async, {"decorated_async": 0}),
        (Subclass(), {"river": 0}),
        (exact_match, {"exact_match": 0}),
        (exact_match_async, {"exact_match": 0}),
        (create_json_match_evaluator(), {"json_match:city": 1, "json_match:river": 0}),
    ],
)
def test_each_form(evaluator, expected):
    assert verdicts(evaluator) == expected


def test_bare_values_are_wrapped_alike():
    assert verdicts(exact_match, str.upper, TestCase("a", "a", "A")) == {"exact_match": 1}


def test_messages_in_an_answer_stay_messages():
    def last(outputs):
        return outputs["messages"][-1].content == "hi"

    assert verdicts(last, lambda _: {"messages": [AIMessage("hi")]}) == {"last": 1}


def judge_model(prompts):
    def reply(messages):
        prompts.append(messages[-1].content)
        return tool_call("score", reasoning="The river is wrong.", score=False)

    return ScriptedChatModel(reply, usage=(50, 5))


def test_an_openevals_judge_is_not_billed_to_the_agent():
    prompts = []
    judge = create_llm_as_judge(prompt=CORRECTNESS_PROMPT, judge=judge_model(prompts), feedback_key="correct")
    result = EvalHarness(target, judge).run_case(CASE)
    assert (result.scores["correct"].value, result.scores["correct"].reason) == (0, "The river is wrong.")
    assert all(word in prompts[0] for word in ("France?", "Loire", "Seine"))
    assert (result.model_calls, result.judge_spend.tokens) == (0, 55)


def weather(city: str) -> str:
    """The weather in a city."""
    return "sunny"


def weather_agent():
    return create_agent(ScriptedChatModel([tool_call("weather", city="Oslo"), "Sunny."]), [weather])


def reference(city, opening=()):
    call = {"name": "weather", "args": {"city": city}, "id": "1"}
    reply = [AIMessage("", tool_calls=[call]), ToolMessage("sunny", tool_call_id="1"), AIMessage("Sunny.")]
    return {"messages": [*opening, HumanMessage("Weather?"), *reply]}


@pytest.mark.parametrize("make", [create_trajectory_match_evaluator, create_async_trajectory_match_evaluator])
@pytest.mark.parametrize(("city", "score"), [("Oslo", 1), ("Rome", 0)])
def test_agentevals_matches_the_traced_messages(make, city, score):
    scorer = on_messages(make(trajectory_match_mode="strict"))
    from_messages = TestCase("w", "Weather?", reference(city))
    from_calls = TestCase("w", "Weather?").expect_tool_call("weather", {"city": city})
    for case in (from_messages, from_calls):
        assert verdicts(scorer, weather_agent(), case)["trajectory_strict_match"] == score


def test_an_input_of_several_messages_opens_the_transcript():
    opening = [SystemMessage("Be brief."), HumanMessage("Hello")]
    case = TestCase("w", {"messages": [*opening, HumanMessage("Weather?")]}, reference("Oslo", opening))
    assert verdicts(on_messages(create_trajectory_match_evaluator()), weather_agent(), case) == {
        "trajectory_strict_match": 1
    }


@pytest.mark.parametrize("wrap", [on_messages, lambda evaluator: evaluator])
def test_a_target_that_returns_its_own_messages(wrap):
    scorer = wrap(create_trajectory_match_evaluator(trajectory_match_mode="subset"))
    case = TestCase("w", "Weather?", reference("Rome"))
    assert verdicts(scorer, lambda _: reference("Oslo"), case) == {"trajectory_subset_match": 0}


def test_a_trajectory_judge_sees_the_calls():
    prompts = []
    scorer = on_messages(create_trajectory_llm_as_judge(judge=judge_model(prompts)))
    assert verdicts(scorer, weather_agent(), TestCase("w", "Weather?")) == {"trajectory_accuracy": 0}
    assert "Oslo" in prompts[0]


def test_child_runs_hold_the_tool_calls():
    def descendants(run):
        return [each for child in run.child_runs for each in (child, *descendants(child))]

    def used_weather(run, example):
        return [(r.name, r.inputs) for r in descendants(run) if r.run_type == "tool"] == [("weather", {"city": "Oslo"})]

    assert verdicts(used_weather, weather_agent(), TestCase("w", "Weather?")) == {"used_weather": 1}
