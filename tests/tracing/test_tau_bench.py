"""GPT-4o's recorded conversations from tau-bench (Sierra, MIT), played back through LangChain's own objects."""

import json
from collections import Counter

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool

from proctor import EvalHarness, TestCase, calibrate, compare
from proctor.scorers import TrajectoryScorer
from proctor.testing import ScriptedChatModel

from support import public_data


@pytest.fixture(scope="module")
def records():
    return json.loads(public_data("tau-bench/gpt-4o-airline.json").read_text(encoding="utf-8"))


def expected_calls(record):
    return [{"name": action["name"], "args": action["kwargs"]} for action in record["info"]["task"]["actions"]]


def requests_in(message):
    return [
        {"name": call["function"]["name"], "args": json.loads(call["function"]["arguments"]), "id": call["id"]}
        for call in message.get("tool_calls") or ()
    ]


def play(record):
    """Tells Proctor nothing: whatever it learns comes from the callbacks."""
    outputs = iter(message["content"] for message in record["traj"] if message["role"] == "tool")
    said = [message for message in record["traj"] if message["role"] == "assistant"]
    replies = iter(AIMessage(message["content"] or "", tool_calls=requests_in(message)) for message in said)
    model = ScriptedChatModel(lambda messages: next(replies))
    history = []
    for message in record["traj"]:
        if message["role"] == "assistant":
            history.append(reply := model.invoke(history))
            for call in reply.tool_calls:
                tool = StructuredTool(name=call["name"], args_schema={}, func=lambda **_: next(outputs))
                history.append(tool.invoke(call))
        elif message["role"] != "tool":
            history.append((message["role"], message["content"]))
    return record["reward"]


@pytest.fixture(scope="module")
def report(records):
    trials = {(record["task_id"], record["trial"]): record for record in records}
    played = Counter()

    def agent(task):
        played[task] += 1
        return play(trials[task, played[task] - 1])

    scorers = [
        "exact",
        *(
            TrajectoryScorer(ordered=False, extra_calls=extras, args=args, partial_credit=False)
            for extras in (True, False)
            for args in ("exact", "ignore")
        ),
    ]
    tasks = {record["task_id"]: expected_calls(record) for record in records}
    cases = [TestCase(task, task, 1.0, tools=tools) for task, tools in tasks.items()]
    return EvalHarness(agent, scorers, repeats=4).run_suite(cases)


def rewards_report(records, trials):
    rewards = {}
    for record in sorted(records, key=lambda record: record["trial"]):
        if record["trial"] in trials:
            rewards.setdefault(record["task_id"], []).append(record["reward"])
    cases = [TestCase(task, task, 1.0) for task in rewards]
    return EvalHarness(lambda task: rewards[task].pop(0), repeats=len(trials)).run_suite(cases)


def test_the_calls_are_counted(report):
    assert sum(result.model_calls for result in report.case_results) == 2454
    assert sum(len(result.tool_calls) for result in report.case_results) == 1164
    assert all(call.status == "ok" for result in report.case_results for call in result.tool_calls)
    ids = [[call.call_id for call in result.tool_calls] for result in report.case_results]
    assert sum(len(set(each)) < len(each) for each in ids) == 49


def test_trajectory_matches_agree_with_openevals(report):
    names = ["trajectory", "trajectory_2", "trajectory_3", "trajectory_4"]
    assert [sum(result.scores[name].passed for result in report.case_results) for name in names] == [76, 114, 12, 14]


def test_the_published_pass_rates(report):
    rewards = [
        {"task_id": int(result.case_id), "trial": result.repeat, "reward": result.actual_output}
        for result in report.case_results
    ]
    by_reward = rewards_report(rewards, range(4))
    assert [round(value, 3) for value in by_reward.pass_hat_k.values()] == [0.420, 0.273, 0.220, 0.200]
    assert [round(value, 3) for value in by_reward.pass_at_k.values()] == [0.420, 0.567, 0.660, 0.720]


def test_one_agent_is_neither_better_nor_worse_than_itself(records):
    early, late = rewards_report(records, (0, 1)), rewards_report(records, (2, 3))
    assert {compare(early, late).verdict, compare(late, early).verdict} <= {"unchanged", "inconclusive"}


def test_calibration_agrees_with_an_independent_count(records):
    def holds_in_order(record):
        made = iter(call for message in record["traj"] for call in requests_in(message))
        wanted = expected_calls(record)
        if not wanted:
            return next(made, None) is None
        return all(
            any(call["name"] == want["name"] and want["args"].items() <= call["args"].items() for call in made)
            for want in wanted
        )

    cases = [
        TestCase(
            f"{record['task_id']}/{record['trial']}",
            "task",
            tools=expected_calls(record),
            metadata={
                "label": record["reward"],
                "actual_tools": [call for message in record["traj"] for call in requests_in(message)],
            },
        )
        for record in records
    ]
    result = calibrate(cases, TrajectoryScorer())
    counts = Counter((holds_in_order(record), record["reward"] == 1) for record in records)
    matrix = [counts[True, True], counts[True, False], counts[False, True], counts[False, False]]
    assert [result.true_pass, result.false_pass, result.false_fail, result.true_fail] == matrix
    observed = (matrix[0] + matrix[3]) / 200
    passes, good = (matrix[0] + matrix[1]) / 200, (matrix[0] + matrix[2]) / 200
    chance = passes * good + (1 - passes) * (1 - good)
    assert result.kappa == pytest.approx((observed - chance) / (1 - chance))
