"""Shapes that test sets have as Ragas, LangSmith and classification tools write them."""

import json

import pytest

from proctor import ProctorError, load_cases

from support import write


def loaded(row, **options):
    return load_cases(write("cases.jsonl", json.dumps(row)), **options)[0]


@pytest.mark.parametrize("name", ["reference_contexts", "reference_context", "ground_truth_contexts", "gold_context"])
@pytest.mark.parametrize("ids", [{}, {"reference_context_ids": [7]}])
def test_passages_that_should_be_retrieved_are_refused_with_a_remedy_that_works(name, ids):
    row = {"user_input": "How long?", "reference": "Five days", name: ["Refunds take five days."], **ids}
    with pytest.raises(ProctorError, match=f"ids or sources.*--field 'metadata.{name}={name}'"):
        loaded(row)
    assert loaded(row, fields={f"metadata.{name}": name}).metadata == {name: row[name]}


def test_metadata_for_each_passage_is_kept():
    [case] = load_cases(write("cases.csv", "question,ground_truth,metadata\nHow long?,Five days,[{'page': 7}]\n"))
    assert case.metadata == {"metadata": [{"page": 7}]}


@pytest.mark.parametrize(
    ("key", "field"),
    [("expected_trajectory", "tools"), ("expected_tools", "tools"), ("must_contain", "contains"), ("rubric", "rubric")],
)
def test_a_check_under_outputs_is_not_taken_for_the_answer(key, field):
    row = {"inputs": {"question": "Where is it?"}, "outputs": {key: ["search"]}}
    with pytest.raises(ProctorError, match=f"--field {field}=outputs.{key}"):
        loaded(row)
    case = loaded(row, fields={field: f"outputs.{key}"})
    assert getattr(case, field) and not case.right_answers
    assert loaded(row, fields={"expected": "outputs"}).expected_output == row["outputs"]

    table = write("cases.csv", f"input_question,output_{key}\nWhere is it?,search\n")
    with pytest.raises(ProctorError, match=f"--field {field}=output_{key}"):
        load_cases(table)
    assert getattr(load_cases(table, fields={field: f"output_{key}"})[0], field)


@pytest.mark.parametrize("header", ["text,label", "Sentence,Label", "utterance,intent", "input,gold_label"])
def test_labelled_texts(header):
    [case] = load_cases(write("cases.csv", f"{header}\nWin a prize,spam\n"))
    assert (case.input_data, case.expected_output, case.metadata) == ("Win a prize", "spam", {})


def test_a_text_and_a_label_beside_a_question_stay_metadata():
    assert loaded({"input": "q", "contains": "a", "text": "t", "label": "l"}).metadata == {"text": "t", "label": "l"}


def test_options_under_small_letters_are_not_dropped():
    with pytest.raises(ProctorError, match="Head them A, B"):
        load_cases(write("cases.csv", "question,a,b,c,answer\nA fruit?,Oak,Pear,Ice,B\n"))
    assert load_cases(write("cases.csv", "question,a,b,answer\nThe sum?,1,2,3\n"))[0].metadata == {"a": "1", "b": "2"}


def test_banned_words_are_a_check():
    with pytest.raises(ProctorError, match="holds a check"):
        loaded({"input": "q", "expected": "a", "banned_words": ["sorry"]})
