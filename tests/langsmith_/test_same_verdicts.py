"""An evaluator that fails under `evaluate` does not pass here, whether the attempt is new or stored."""

import datetime
import enum
import threading
from decimal import Decimal

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langsmith.evaluation import EvaluationResult, evaluate_existing

from proctor import EvalHarness, TestCase, load_cases, load_run, rescore
from proctor.model.shared_values import holds_objects, packed_classes

CASE = TestCase("a", {"question": "France?"}, {"answer": "Lyon"})


class Route(enum.Enum):
    HUMAN = "human"


def paris(inputs):
    return {"answer": "Paris"}


def live_and_rescored(agent, evaluator):
    live = EvalHarness(agent, evaluator).run_suite([CASE], out="run")
    return [report.case_results[0] for report in (live, rescore("run", evaluator))]


def scores(returned):
    return EvalHarness(paris, lambda outputs: returned).run_case(CASE)


@pytest.mark.parametrize("wrap", [lambda function: function, RunnableLambda], ids=["function", "runnable"])
@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (Route.HUMAN, "human"),
        ({"b", "a"}, ["a", "b"]),
        ((1, (Route.HUMAN,)), [1, ["human"]]),
        (datetime.date(2020, 1, 2), "2020-01-02"),
        (Decimal("1.10"), "1.10"),
        (float("inf"), "inf"),
        ({1: "a", Route.HUMAN: "b"}, {"1": "a", "human": "b"}),
    ],
    ids=["enum", "set", "tuple", "date", "decimal", "infinity", "keys"],
)
def test_a_value_keeps_its_type(wrap, value, stored):
    seen = []
    live_and_rescored(wrap(lambda _: {"deep": [{"value": value}, 0]}), lambda outputs: seen.append(outputs) or True)
    assert seen == [{"deep": [{"value": value}, 0]}] * 2
    trace = load_run("run").case_results[0].trace
    assert trace.value(trace.outputs[0]) == {"deep": [{"value": stored}, 0]}


def test_messages_in_a_nested_state():
    def kind(outputs):
        return type(outputs["response"]["messages"][0]).__name__

    results = live_and_rescored(lambda _: {"response": {"messages": [AIMessage("Hi")]}}, kind)
    assert [result.scores["kind"].label for result in results] == ["AIMessage"] * 2


def test_a_cycle_of_plain_data_holds_no_objects():
    items = [1, 2.5, None]
    items.append({"items": items})
    assert not holds_objects({"items": items})


def test_a_bare_enum():
    results = live_and_rescored(lambda _: Route.HUMAN, lambda outputs: outputs["output"] != Route.HUMAN)
    assert [result.status for result in results] == ["failed"] * 2


def test_a_local_class_is_rebuilt_only_in_its_process():
    class Local(enum.Enum):
        A = 1

    def differs(outputs):
        return outputs["route"] != Local.A

    results = live_and_rescored(RunnableLambda(lambda _: {"route": Local.A}), differs)
    assert [result.status for result in results] == ["failed"] * 2
    packed_classes.clear()
    assert "cannot be rebuilt" in rescore("run", differs).case_results[0].error


def test_what_cannot_be_rebuilt_leaves_the_rest_readable():
    agent = RunnableLambda(lambda _: {"lock": threading.Lock(), "answer": "Paris"})
    evaluators = [lambda outputs: outputs["answer"] == "Paris", lambda outputs: outputs["lock"] != 1]
    for result in live_and_rescored(agent, evaluators):
        assert [score.value for score in result.scores.values()] == [1, None]


def test_a_parameter_keeps_its_own_default():
    def own(outputs, expected="Paris", case=None):
        return f"{expected} {case.case_id}"

    def ours(actual, expected="Paris"):
        return expected["answer"]

    result = EvalHarness(paris, [own, ours]).run_case(CASE)
    assert [score.label for score in result.scores.values()] == ["Paris a", "Lyon"]


@pytest.mark.parametrize("kind", [dict, EvaluationResult])
@pytest.mark.parametrize(("fields", "status"), [({"score": None}, "scorer_error"), ({}, "passed")])
def test_a_score_of_none_is_an_error_and_a_comment_is_not(kind, fields, status):
    result = scores([kind(key="judge", comment="No reply.", **fields), {"key": "short", "score": 1}])
    assert (result.status, result.scores["judge"].reason) == (status, "No reply.")


def test_a_bad_result_costs_only_its_own_key():
    result = scores([{"key": "ok", "score": 1}, {"key": "rating", "score": 4}, {"key": "empty"}])
    assert {key: score.value for key, score in result.scores.items()} == {"ok": 1, "rating": None, "empty": None}
    assert result.status == "scorer_error"


def test_a_long_comment_is_whole():
    assert scores({"key": "judge", "score": 0, "comment": "x" * 9000}).scores["judge"].reason == "x" * 9000


def test_a_retrievers_run_has_documents():
    documents = [Document("Paris", metadata={"page": 1})]

    class Retriever(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return documents

    def found(run):
        return run.child_runs[0].outputs["documents"] == documents

    results = live_and_rescored(lambda _: Retriever().invoke("France")[0].page_content, found)
    assert [result.status for result in results] == ["passed"] * 2


def test_an_example_without_outputs(client):
    client.create_dataset("qa")
    client.create_examples(dataset_name="qa", examples=[{"inputs": {"question": "France?"}}])
    evaluators = [lambda reference_outputs: repr(reference_outputs), lambda outputs: True]
    report = EvalHarness(paris, evaluators).run_suite(load_cases("langsmith://qa"))
    assert report.case_results[0].scores["scorer"].label == "{}"


def test_an_older_run_does_not_revert_an_example(server):
    old, new, newest = (EvalHarness(str.upper).run_suite([TestCase("a", "a", expected)]) for expected in "ABC")
    new.push(dataset="qa")
    old.push(dataset="qa")
    assert [example["outputs"] for example in server.examples()] == [{"output": "B"}]
    assert "was changed by a later run" in str(old.notes)
    newest.push(dataset="qa")
    assert [example["outputs"] for example in server.examples()] == [{"output": "C"}]


def test_runs_use_the_keys_of_a_hand_made_example(server, client):
    def correct(inputs, outputs, reference_outputs):
        return inputs["question"].upper() == outputs["answer"] == reference_outputs["answer"]

    client.create_dataset("qa")
    example = {"inputs": {"question": "a"}, "reference_outputs": {"answer": "A"}}
    client.create_examples(dataset_name="qa", examples=[example])
    report = EvalHarness(str.upper).run_suite([TestCase("a", "a", "A"), TestCase("b", "b", "B")])
    report.push(dataset="qa", experiment="ours", extend_dataset=True)
    rows = evaluate_existing("ours", [correct], client=client)
    assert [row["evaluation_results"]["results"][0].score for row in rows] == [True, True]
