import pytest
from msgspec import UNSET

from proctor import ProctorError, load_cases
from proctor.datasets.rows import cases_from_rows
from proctor.model.case import TestCase

from support import write


def case(row, **fields):
    return cases_from_rows([{"id": "a", **row}], "rows", fields)[0]


@pytest.mark.parametrize("question", ["input", "input_data", "Question", "prompt", "query", "userInput", "Input Text"])
@pytest.mark.parametrize("answer", ["expected", "Expected Output", "answer", "reference", "ideal", "ground_truth"])
def test_common_names(question, answer):
    assert case({question: "q", answer: "a"}) == TestCase("a", "q", "a")


def test_other_columns_become_metadata_and_the_own_name_wins():
    extras = {"answer": "old", "notes": "n", "score": 1, "status": "s", "context": "c", "category_id": 3, "date": None}
    assert case({"input": "q", "expected": "a", **extras}) == TestCase("a", "q", "a", metadata=extras)


def test_metadata_is_merged_whatever_the_order():
    row = {"notes": "n", "input": "q", "metadata.tool": "t", "metadata": {"by": "me"}}
    assert case(row).metadata == {"by": "me", "notes": "n", "tool": "t"}


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("expectd", "expected"),
        ("exepcted", "expected"),
        ("anwser", "expected"),
        ("expected_sql", "expected"),
        ("max_step", "max_steps"),
        ("max_cost", "max_cost_usd"),
        ("max_latency", "max_latency_ms"),
        ("catagory", "category"),
        ("tool", "tools"),
        ("contain", "contains"),
        ("scorer", "scorers"),
    ],
)
def test_a_near_miss_is_refused(name, field):
    with pytest.raises(ProctorError, match=f"rows, row 1: '{name}' is not a field. Did you mean '{field}'"):
        case({"input": "q", name: "x"})


@pytest.mark.parametrize(
    "row",
    [
        {"question": "q", "prompt": "p"},
        {"input": "q", "answer": "a", "ground_truth": "g"},
        {"instruction": "Translate", "input": "Hallo", "output": "Hello"},
        {"input": "q", "Input": "r"},
    ],
)
def test_rival_columns_are_refused(row):
    with pytest.raises(ProctorError, match=r"could be the .* Choose one with --field"):
        case(row)


def test_a_name_has_one_meaning_in_a_file():
    rows = [{"input": "q", "expected": "a", "answer": "old"}, {"input": "r", "answer": "old"}]
    with pytest.raises(ProctorError, match="row 2: 'answer' is the expected in some cases and an extra in others"):
        cases_from_rows(rows, "rows")


def test_fields_choose_the_columns():
    row = {"Ticket Text": "t", "input": "i", "expectd": "e", "tool": "x"}
    chosen = case(row, input="ticket_text", expected_output="expectd", **{"metadata.kit": "tool"})
    assert chosen == TestCase("a", "t", "e", metadata={"input": "i", "kit": "x"})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"expected": "gold"}, "no column 'gold' for expected. Choose from: 'id', 'input'"),
        ({"input": "ticket"}, "no column 'ticket' for input"),
        ({"expected": "input.gold"}, "no column 'input.gold' for expected"),
        ({"inptu": "input"}, "Unknown field 'inptu'. Did you mean 'input'"),
    ],
)
def test_a_wrong_choice_is_refused(fields, message):
    with pytest.raises(ProctorError, match=message):
        case({"input": "q"}, **fields)


def test_langsmith_rows():
    row = {"inputs": {"question": "q"}, "outputs": {"answer": "a", "source": "s"}}
    assert case(row) == TestCase("a", "q", {"answer": "a", "source": "s"}, key_of_input="question")
    assert case(row, input="inputs", expected="outputs.answer") == TestCase("a", {"question": "q"}, "a")
    assert case({"inputs": {"messages": []}, "outputs": None, "metadata": None}) == TestCase("a", {"messages": []})


@pytest.mark.parametrize(
    ("text", "input_data", "expected"),
    [
        ("input_question,output_answer\nq,a", "q", "a"),
        ("inputs.question,outputs.answer\nq,a", "q", "a"),
        ('inputs;outputs\n{"question": "q"};{"answer": "a"}', "q", "a"),
        ("input_city,input_day,output_answer\nOslo,3,a", {"city": "Oslo", "day": "3"}, "a"),
        ("input.city,expected.sky\nOslo,grey", {"city": "Oslo"}, {"sky": "grey"}),
        ("input,output_format,input_tokens\nq,json,3", "q", UNSET),
    ],
)
def test_columns_that_hold_parts(text, input_data, expected):
    [loaded] = load_cases(write("cases.csv", text))
    assert (loaded.input_data, loaded.expected_output) == (input_data, expected)


def test_ids_come_from_the_content_alone():
    rows = [{"input": "Where is order 881?", "expected": "a"}, {"input": "Where is order 881?", "expected": "b"}]
    before = [each.case_id for each in cases_from_rows(rows, "rows")]
    edited = [{"input": "new"}, {**rows[1], "category": "c", "notes": "n"}, rows[0], rows[0]]
    after = [each.case_id for each in cases_from_rows(edited, "rows")]
    assert after[1:] == [before[1], before[0], f"{before[0]}-2"]
    assert before[0] == "where-is-order-881-c832cd5a"  # stored baselines depend on this


def test_an_id_does_not_quote_a_token():
    assert cases_from_rows([{"input": "Use sk-live-0123456789"}], "rows")[0].case_id[:-8] == "use-"
