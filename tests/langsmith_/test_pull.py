import re
from datetime import UTC, datetime

import pytest

from proctor import EvalHarness, ProctorError, TestCase, load_cases, load_run


def fill(client, count, name="qa"):
    dataset = client.create_dataset(name)
    examples = [
        {
            "inputs": {"question": f"q{n}"},
            "reference_outputs": {"answer": f"Q{n}"},
            "metadata": {"topic": "odd" if n % 2 else "even"},
            "split": "test" if n % 2 else "train",
        }
        for n in range(count)
    ]
    client.create_examples(dataset_id=dataset.id, examples=examples)
    return dataset


def target(inputs):
    return {"answer": inputs["question"].upper()}


@pytest.mark.parametrize("count", [1, 100, 850])
def test_every_page_is_read(server, client, count):
    fill(client, count, "my set/1")
    server.requests.clear()
    cases = load_cases("langsmith://my%20set/1")
    assert sorted(case.input_data["question"] for case in cases) == sorted(f"q{n}" for n in range(count))
    assert len(server.requests) <= count // 100 + 4


def test_splits_and_versions(server, client):
    dataset = fill(client, 4)
    before = datetime.now(UTC)
    client.update_dataset_tag(dataset_id=dataset.id, as_of=before, tag="v1")
    client.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"question": "new"}, "split": "test"}])

    def questions(query):
        return {case.input_data["question"] for case in load_cases(f"langsmith://qa?{query}")}

    assert questions("split=test") == {"q1", "q3", "new"}
    assert questions("split=test&version=v1") == questions(f"split=test&version={before.isoformat()}") == {"q1", "q3"}
    assert len(questions("split=test&split=train")) == 5


def test_an_edit_during_paging_is_not_seen(server, client):
    dataset = fill(client, 900)
    server.fail("GET /examples", lambda: [client.delete_example(e["id"]) for e in server.examples(str(dataset.id))[:9]])
    assert len({case.case_id for case in load_cases("langsmith://qa")}) == 900


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("qa?split=tset", "Unknown split 'tset'. Did you mean 'test'? Choose from: test, train."),
        ("qa?splits=test", "Unknown option 'splits'"),
        ("qa?version=v9", "no version 'v9'"),
        ("qa?version=2001-01-01", "no version '2001-01-01'"),
        ("qa?split=", "write it as"),
        ("qaa", "Unknown dataset 'qaa'. Did you mean 'qa'?"),
        ("empty", "no examples"),
        ("", "write it as"),
    ],
)
def test_refusals(client, source, complaint):
    fill(client, 2)
    client.create_dataset("empty")
    with pytest.raises(ProctorError, match=re.escape(complaint)):
        load_cases(f"langsmith://{source}")


def test_results_go_back_against_the_same_examples(server, client):
    fill(client, 3)
    examples = server.examples()
    assert EvalHarness(target).run_suite(load_cases("langsmith://qa"), out="run").passed == 3
    load_run("run").push()
    assert server.examples() == examples
    inputs = {example["id"]: example["inputs"] for example in examples}
    assert {run["reference_example_id"]: run["inputs"] for run in server.runs.values()} == inputs


def test_with_fields_evaluators_and_runs_still_see_the_whole_example(server, client):
    fill(client, 1)
    fields = {"input": "inputs.question", "expected": "outputs.answer", "category": "metadata.topic"}
    [case] = load_cases("langsmith://qa", fields=fields)
    assert (case.input_data, case.expected_output, case.category) == ("q0", "Q0", "even")
    seen = []

    def evaluator(inputs, reference_outputs, example):
        seen.extend([inputs, reference_outputs, str(example.id), example.metadata])
        return True

    EvalHarness(str.upper, ["exact", evaluator]).run_suite([case]).push()
    [example], [run] = server.examples(), server.runs.values()
    assert seen == [{"question": "q0"}, {"answer": "Q0"}, example["id"], example["metadata"]]
    assert run["inputs"] == {"question": "q0"}


def test_pulled_cases_can_be_copied_to_another_dataset(server, client):
    dataset = fill(client, 2)
    report = EvalHarness(target).run_suite(load_cases("langsmith://qa"))
    del server.datasets[str(dataset.id)]
    with pytest.raises(ProctorError, match="--dataset"):
        report.push()
    report.push(dataset="copy")
    assert EvalHarness(target).run_suite(load_cases("langsmith://copy")).passed == 2


def test_pushed_cases_come_back_with_their_checks(server):
    cases = [
        TestCase("text", "a", "A", max_steps=3, category="letters", metadata={"by": "me"}).expect_no_tools(),
        TestCase("object", {"input": 1}, {"output": None}).expect_tool_call("f", {"x": 1}).forbid_tool("g"),
        TestCase("null", [1], None),
        TestCase("talk", turns=[{"input": "a", "expected": "A"}, {"input": "b", "contains": "B"}]),
    ]
    EvalHarness(repr).run_suite(cases).push(dataset="d")
    pulled = {case.case_id: case for case in load_cases("langsmith://d")}
    assert [pulled[case.case_id].digest() for case in cases] == [case.digest() for case in cases]
    assert (pulled["text"].category, pulled["text"].metadata["by"]) == ("letters", "me")
