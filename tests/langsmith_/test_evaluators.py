"""Evaluators written for LangSmith, openevals and agentevals work as scorers, unchanged."""

import pytest
from agentevals.trajectory.llm import create_trajectory_llm_as_judge
from agentevals.trajectory.match import create_async_trajectory_match_evaluator, create_trajectory_match_evaluator
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, message_to_dict
from langchain_core.runnables import RunnableLambda
from langgraph.types import Command
from langsmith.evaluation import EvaluationResult, RunEvaluator, run_evaluator
from openevals.exact import exact_match, exact_match_async
from openevals.json import create_json_match_evaluator
from openevals.llm import create_llm_as_judge
from openevals.prompts import CORRECTNESS_PROMPT
from pydantic import BaseModel

from proctor import EvalHarness, Score, TestCase, load_run, rescore
from proctor.scorers import on_messages
from proctor.testing import ScriptedChatModel, tool_call

from support import proctor, write

CASE = TestCase("capital", {"question": "France?"}, {"city": "Paris", "river": "Seine"}, metadata={"level": 1})


def target(inputs):
    return {"city": "Paris", "river": "Loire"}


def verdicts(scorer, agent=target, case=CASE):
    result = EvalHarness(agent, scorer).run_case(case)
    assert result.status in ("passed", "failed"), result.reasons
    return {name: score.label if score.value is None else score.value for name, score in result.scores.items()}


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


def to_state(inputs):
    return {"messages": [{"role": "user", "content": inputs["question"]}]}


GUIDE_CASE = TestCase("w", {"question": "Weather?"}, {"answer": "Sunny."})


def last_message(outputs, reference_outputs):
    return outputs["messages"][-1].content == reference_outputs["answer"]


def nodes_in(run):
    [sequence] = run.child_runs
    return next(child for child in sequence.child_runs if child.name == "LangGraph").child_runs


def first_tool(run, example):
    node = next(child for child in nodes_in(run) if child.name == "tools")
    [message] = node.outputs["messages"]
    [command] = nodes_in(run)[0].outputs["output"]
    assert isinstance(command, Command)
    assert command.update["messages"][-1].tool_calls[0]["name"] == "weather"
    return isinstance(message, ToolMessage) and (message.name, message.content) == ("weather", "sunny")


def sdk_fields(run, example):
    model = nodes_in(run)[0].child_runs[0]
    return (
        run.start_time <= model.start_time <= model.end_time <= run.end_time
        and run.latency > 0
        and run.total_tokens == sum(node.total_tokens or 0 for node in nodes_in(run)) > 0
        and (model.trace_id, model.parent_run_id) == (run.id, nodes_in(run)[0].id)
        and model.extra["invocation_params"]["tools"][0]["function"]["name"] == "weather"
        and run.reference_example_id == example.id != example.dataset_id
    )


@pytest.mark.parametrize("as_function", [False, True])
def test_langchains_guide_gives_one_verdict_live_and_rescored(as_function):
    chain = to_state | weather_agent()
    evaluators = [last_message, first_tool, sdk_fields]
    target = (lambda inputs: chain.invoke(inputs)) if as_function else chain
    live = EvalHarness(target, evaluators).run_suite([GUIDE_CASE], out="run")
    for report in (live, rescore("run", evaluators)):
        assert (report.passed, report.case_results[0].reasons) == (1, [])


@pytest.mark.parametrize(
    ("case", "listed"),
    [
        (TestCase("text", "Weather?", "Sunny."), ["output"]),
        (TestCase("evaluate's", {"messages": "Weather?"}, {"answer": "Sunny."}), ["messages"]),
        (TestCase("the answer's shape", {"messages": "Weather?"}, "Sunny."), ["output"]),
    ],
    ids=lambda value: getattr(value, "case_id", ""),
)
def test_a_graphs_outputs_have_the_keys_of_the_state_and_of_the_answer(case, listed):
    def both(outputs, actual):
        assert list(outputs) == listed
        assert "messages" in outputs
        assert outputs.get("absent") is None
        return outputs["output"] == outputs.get("messages")[-1].text == actual == "Sunny."

    assert verdicts(both, weather_agent(), case) == {"both": 1}


def test_each_turn_has_its_own_state():
    def length(outputs, reference_outputs):
        return len(outputs["messages"]) == reference_outputs["output"] and outputs["output"] == "y" * 100

    case = TestCase("talk", turns=[{"input": "x" * 100, "expected": 2}, {"input": "again", "expected": 4}])
    EvalHarness(create_agent(ScriptedChatModel("y" * 100), []), length).run_suite([case], out="run")
    assert load_run("run").passed == rescore("run", length).passed == 1


def test_objects_in_a_state_keep_their_attributes():
    class Local(BaseModel):
        city: str

    def retrieve(inputs):
        return {"context": [Document("Oslo is sunny.")], "place": Local(city="Oslo")}

    def cites(outputs):
        return outputs["place"].city in outputs["context"][0].page_content

    EvalHarness(RunnableLambda(retrieve), cites).run_suite([TestCase("a", "where?")], out="run")
    assert load_run("run").passed == rescore("run", cites).passed == 1


def test_an_evaluator_cannot_change_what_the_next_one_sees():
    def vandal(run, example):
        run.outputs.clear()
        example.outputs.clear()
        return True

    def reader(outputs, reference_outputs):
        return outputs["city"] == reference_outputs["city"]

    assert verdicts([vandal, reader]) == {"vandal": 1, "reader": 1}


REPLY = "It is sunny."


@pytest.mark.parametrize("scorer", ["exact", "fuzzy", "similarity", "regex"])
@pytest.mark.parametrize(
    "last",
    [
        {"role": "assistant", "content": REPLY},
        AIMessage(REPLY),
        dumpd(AIMessage(REPLY)),
        message_to_dict(AIMessage(REPLY)),
    ],
    ids=["openai", "object", "dumped", "dict"],
)
def test_a_reference_of_messages_means_its_last_reply(scorer, last):
    case = TestCase("w", "Weather?", {"messages": [{"role": "user", "content": "Weather?"}, last]})
    for answer, passed in ((REPLY, True), ("Weather?", False)):
        assert EvalHarness(create_agent(ScriptedChatModel(answer), []), scorer).run_case(case).passed is passed


def test_a_reference_of_messages_holds_json():
    case = TestCase("w", "Weather?", {"messages": [{"role": "assistant", "content": '{"sky": "clear"}'}]})
    assert verdicts("json", lambda _: '{"sky":"clear"}', case) == {"json": 1}
    assert verdicts("json", lambda _: '{"sky":"grey"}', case) == {"json": 0}


def test_a_reference_with_more_than_messages_is_not_cut_down_to_them():
    case = TestCase("w", "Weather?", {"messages": [AIMessage(REPLY)], "route": "weather"})
    assert verdicts("exact", lambda _: REPLY, case) == {"exact": 0}


@pytest.mark.parametrize(
    ("returned", "score"),
    [
        ({"value": "polite", "comment": "Says please."}, Score(None, None, "Says please.", "polite")),
        ({"value": True}, Score(None, label=True)),
        ({"value": 7}, Score(None, label=7)),
        ({"comment": "Fine."}, Score(None, None, "Fine.", "")),
        (
            {"score": 1, "value": "good", "correction": {"a": 1}},
            Score(1.0, True, "", "good", {"correction": {"a": 1}}),
        ),
        (Score(None, label="polite"), Score(None, label="polite")),
        (Score(1, label="polite"), Score(1.0, True, label="polite")),
    ],
)
def test_a_label_is_kept_apart_and_checks_nothing(returned, score):
    def tone(outputs):
        return returned

    EvalHarness(str.upper, ["exact", tone]).run_suite([TestCase("a", "a", "A")], out="run")
    [result] = load_run("run").case_results
    assert (result.passed, result.scores["tone"]) == (True, score)


@pytest.mark.parametrize(
    "config",
    [{"type": "continuous", "max": 0.5}, {"type": "categorical", "categories": [{"value": 0}]}, {"type": "stars"}],
)
def test_a_score_that_langsmith_would_refuse_is_a_scorer_error(config):
    result = EvalHarness(target, lambda outputs: {"score": 1, "feedback_config": config}).run_case(CASE)
    assert (result.status, "feedback_config" in result.error) == ("scorer_error", True)


def test_text_that_was_cut_when_stored_proves_nothing():
    def weather(city: str) -> str:
        """The weather at length."""
        return "sunny " * 10_000 + "storm"

    def no_storm(outputs):
        return not any(isinstance(each, ToolMessage) and "storm" in each.content for each in outputs["messages"])

    def answer_only(outputs):
        return outputs["output"] == outputs["messages"][-1].content == "Sunny."

    agent = create_agent(ScriptedChatModel([tool_call("weather", city="Oslo"), "Sunny."]), [weather])
    live = EvalHarness(agent, [no_storm, answer_only]).run_suite([TestCase("w", "Weather?")], out="run")
    assert [score.value for score in live.case_results[0].scores.values()] == [0, 1]
    [again] = rescore("run", [no_storm, answer_only]).case_results
    assert [score.value for score in again.scores.values()] == [None, 1]
    assert "was cut" in again.error


def test_another_process_rebuilds_the_messages():
    EvalHarness(to_state | weather_agent(), last_message).run_suite([GUIDE_CASE], out="run")
    write("marks.py", "def last(outputs):\n    return outputs['messages'][-2].name == 'weather'")
    assert proctor("rescore", "run", "--scorer", "marks.py:last").returncode == 0
