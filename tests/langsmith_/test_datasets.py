"""A push beside what people have made and edited in LangSmith."""

import pytest
from langsmith import evaluate

from proctor import EvalHarness, ProctorError, TestCase, load_cases

from support import proctor, write
from support.langsmith_runs import run_and_push

GOLD = [TestCase("1", "one", "ONE"), TestCase("2", "two", "TWO")]
MORE = [*GOLD, TestCase("3", "three", "THREE")]


def shout(given):
    return str(given).upper()


def run(cases):
    return EvalHarness(shout).run_suite(cases)


def contents(server):
    return sorted(([example["inputs"], example["outputs"]] for example in server.examples()), key=str)


@pytest.fixture
def gold(client):
    client.create_dataset("gold")
    examples = [{"inputs": {"question": q}, "reference_outputs": {"answer": q.upper()}} for q in ("one", "two")]
    client.create_examples(dataset_name="gold", examples=examples)


@pytest.mark.parametrize(
    "row",
    [
        '{"input": "Q", "expected": "A"}',
        '{"question": "Q", "answer": "A"}',
        '{"input": {"question": "Q"}, "expected": {"answer": "A"}}',
    ],
)
def test_a_file_finds_the_examples_of_a_hand_made_dataset(server, gold, row):
    before = server.examples()
    write("gold.jsonl", "\n".join(row.replace("Q", q).replace("A", q.upper()) for q in ("two", "one")))
    report = run(load_cases("gold.jsonl"))
    report.push(dataset="gold")
    assert server.examples() == before
    questions = {example["id"]: example["inputs"]["question"] for example in before}
    assert [questions[each["reference_example_id"]] in each["inputs"].values() for each in server.runs.values()] == [
        True,
        True,
    ]
    assert not any("LangSmith" in note for note in report.notes)


def test_another_reference_is_kept_and_noted(server, gold):
    before = server.examples()
    report = run_and_push(shout, [TestCase("1", "one", "uno")], dataset="gold")
    assert server.examples() == before
    assert "case '1' has another reference output" in str(report.notes)


def test_of_two_examples_with_one_question_the_one_with_the_reference_is_taken(server, client):
    client.create_dataset("twins")
    examples = [{"inputs": {"q": "one"}, "reference_outputs": {"a": answer}} for answer in ("x", "ONE", "y")]
    client.create_examples(dataset_name="twins", examples=examples)
    run(GOLD[:1]).push(dataset="twins")
    [sent] = server.runs.values()
    assert server.history[sent["reference_example_id"]][-1]["outputs"] == {"a": "ONE"}


def test_nothing_is_added_to_it_unasked_and_nothing_is_run(server, gold):
    called = []
    with pytest.raises(ProctorError, match=r"not made by Proctor.*case '3'.*--extend-dataset"):
        run_and_push(called.append, MORE, dataset="gold")
    assert (called, len(server.examples()), server.experiments()) == ([], 2, [])


def test_when_told_to_it_adds_in_the_datasets_own_shape(server, client, gold):
    run_and_push(shout, MORE, dataset="gold", extend_dataset=True)
    run(MORE).push(dataset="gold")
    assert contents(server) == [[{"question": q}, {"answer": q.upper()}] for q in ("one", "three", "two")]

    def right(outputs, reference_outputs):
        return outputs == reference_outputs

    rows = evaluate(lambda inputs: {"answer": inputs["question"].upper()}, "gold", [right], client=client)
    assert [row["evaluation_results"]["results"][0].score for row in rows] == [True] * 3


def test_a_case_of_another_shape_is_refused(server, gold):
    with pytest.raises(ProctorError, match=r"have the inputs \['question'\], and case 'x' does not"):
        run([TestCase("x", {"query": "three"}, "THREE")]).push(dataset="gold", extend_dataset=True)
    assert len(server.examples()) == 2


def test_a_dataset_of_conversations_is_matched_and_extended_as_such(server, client):
    def example(text):
        question, answer = {"role": "user", "content": text}, {"role": "assistant", "content": text.upper()}
        return [{"messages": [question]}, {"messages": [answer]}]

    client.create_dataset("chat")
    inputs, outputs = example("one")
    client.create_examples(dataset_name="chat", examples=[{"inputs": inputs, "reference_outputs": outputs}])
    report = run_and_push(shout, GOLD, dataset="chat", extend_dataset=True)
    assert contents(server) == [example("one"), example("two")]
    assert "LangSmith" not in str(report.notes)


def test_an_example_added_by_hand_does_not_reshape_ours(server, client):
    run(GOLD[:1]).push(dataset="d")
    client.create_examples(dataset_name="d", examples=[{"inputs": {"question": "other"}}])
    run(GOLD).push(dataset="d")
    assert [inputs for inputs, _ in contents(server)] == [{"input": "one"}, {"input": "two"}, {"question": "other"}]


def test_a_renamed_case_keeps_its_example(server):
    run(GOLD).push(dataset="d")
    run([GOLD[0].replace(case_id="new"), GOLD[1].replace(case_id="other", max_steps=3)]).push(dataset="d")
    assert sorted(example["metadata"]["case_id"] for example in server.examples()) == ["1", "2", "other"]


class TestAnEditInLangSmith:
    @pytest.fixture(autouse=True)
    def edited(self, server, client):
        run(GOLD[:1]).push(dataset="d")
        [example] = server.examples()
        client.update_examples(dataset_name="d", updates=[{"id": example["id"], "outputs": {"output": "edited"}}])

    def test_is_kept_and_noted(self, server):
        write("d.jsonl", '{"id": "1", "input": "one", "expected": "ONE"}')
        write("app.py", "agent = str.upper")
        live = proctor("run", "d.jsonl", "--agent", "app.py:agent", "--push", "--out", "run")
        later = proctor("push", "run", "--experiment", "again")
        for done in (live, later):
            assert "The edit was kept" in " ".join((done.stdout + done.stderr).split())
        assert contents(server) == [[{"input": "one"}, {"output": "edited"}]]

    def test_is_kept_on_an_example_from_an_earlier_release(self, server):
        [versions] = server.history.values()
        del versions[-1]["metadata"]["proctor"]["digests"]
        for _ in range(2):
            assert "The edit was kept" in str(run_and_push(shout, GOLD[:1], dataset="d").notes)
        assert contents(server) == [[{"input": "one"}, {"output": "edited"}]]

    def test_outlasts_a_change_to_another_part_of_the_case(self, server):
        run([GOLD[0].replace(input_data="One", category="new", max_steps=2)]).push(dataset="d")
        assert contents(server) == [[{"input": "One"}, {"output": "edited"}]]
        assert server.examples()[0]["metadata"]["category"] == "new"

    def test_gives_way_to_a_change_of_the_same_part(self, server):
        report = run_and_push(shout, [GOLD[0].replace(expected_output="1")], dataset="d")
        assert contents(server) == [[{"input": "one"}, {"output": "1"}]]
        assert "Its history holds the edit" in str(report.notes)
        report = run_and_push(shout, [GOLD[0].replace(expected_output="2")], dataset="d")
        assert "edit" not in str(report.notes)
