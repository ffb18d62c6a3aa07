import csv
from pathlib import Path

import pytest

from proctor import ProctorError, load_cases
from proctor.model.case import TestCase, Turn
from proctor.model.expectations import ExpectedCall

from support import write

CLEAN = 'id,input,expected,max_cost_usd\na,"Où est le café, déjà?",À côté de l’hôtel,0.05\nb,Two,007,\n'
CASES = [TestCase("a", "Où est le café, déjà?", "À côté de l’hôtel", max_cost_usd=0.05), TestCase("b", "Two", "007")]
EXCEL = "id;input;expected;max_cost_usd\r\na;Où est le café, déjà?;À côté de l’hôtel;0,05\r\nb;Two;007;\r\n"


def load(text, encoding="utf-8", name="cases.csv", **options):
    Path(name).write_bytes(text.encode(encoding))
    return load_cases(name, **options)


def cell(column, text, separator=","):
    with open("cases.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["input", column], ["hi", text]])
    return getattr(load_cases("cases.csv")[0], column)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_by_excel_equals_the_clean_file(encoding):
    assert load(EXCEL, encoding) == CASES


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("id,input,expected,max_cost_usd", " ID ,Input,EXPECTED,Max cost (USD)"),
        "Support cases\nExported,2024-05-20\n\n" + CLEAN,
        "Prompt,,,\nCategory:,support,,\n,,,\n" + CLEAN,
        '"Support" cases\n' + CLEAN,
        CLEAN.replace("\n", "\n\n,,,\n"),
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
        CLEAN.replace("\nb", "\nid,input,expected,max_cost_usd\nb"),
        "sep=;\r\n" + EXCEL,
        "Cases, May, final\r\n" + EXCEL,
        EXCEL.replace(";", "\t"),
        EXCEL.replace(";", "|"),
        EXCEL.replace(";", "; "),
    ],
)
def test_layout_does_not_change_the_cases(text):
    assert load(text) == CASES


@pytest.mark.parametrize("text", ["007", "N/A", "None", "1e3", "null", "true", " padded ", "[12]", "=1+1"])
def test_cells_stay_the_text_that_was_typed(text):
    assert load(f"id,input,expected\na,{text},{text}\n") == [TestCase("a", text, text)]


def test_a_cell_may_be_long_and_hold_line_ends():
    text = "x" * 200_000 + "\r\nend"
    assert load(f'input,expected\n"{text}",y\n')[0].input_data == text


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", "id,input,expected\n"])
def test_a_file_without_rows_has_no_cases(text):
    assert load(text) == []


def test_a_row_that_reads_like_a_header_is_still_a_case():
    assert [case.input_data for case in load("input,notes\nhi,x\nquestion,answer\n")] == ["hi", "question"]
    assert [case.input_data for case in load("input\nhi\nquestion\n")] == ["hi", "question"]
    with pytest.raises(ProctorError, match="row 1: none of 'ticket', 'kind' is the input"):
        load("ticket,kind\nhi,question\nho,other\n")


def test_rows_of_the_wrong_length_are_all_named():
    with pytest.raises(ProctorError) as error:
        load('input,expected\n"two\nlines",a\nshort\none, two,three\nlast, comma,\n')
    assert str(error.value).splitlines() == [
        "3 problems in cases.csv:",
        "  cases.csv, row 3: the header has 2 cells and ['short'] has 1. Add the empty cells.",
        "  cases.csv, row 4: the header has 2 cells and ['one', ' two', 'three'] has 3. "
        "Quote any cell that holds the separator.",
        "  cases.csv, row 5: the header has 2 cells and ['last', ' comma', ''] has 3. "
        "Quote any cell that holds the separator.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('input,expected\na,"open\nb,c\n', "row 2: a quote is left open"),
        ('input,expected\n"a" b,c\n', "row 2: a quote is left open or out of place"),
        ("input,expected,expected\na,b,c\n", "row 1: two columns are headed 'expected'"),
        ("input,expected\n,b\n", "row 2: there is no input"),
        ("id,input\nx,a\ny,b\nx,c\n", "row 4: the id 'x' is also used in row 2"),
        ("input,expectd\na,b\n", "row 1: 'expectd' is not a field. Did you mean 'expected'"),
        ("\0\1\2\3" * 50, "is not text"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ProctorError, match=f"^cases.csv,? {message}"):
        load(text)


def test_reading_stops_after_twenty_problems():
    with pytest.raises(ProctorError, match="The first 20 problems") as error:
        load("input,max_steps,timeout\n" + "a,many,long\n" * 500)
    assert str(error.value).splitlines()[-1].startswith("  cases.csv, row 11, timeout: 'long'")


@pytest.mark.parametrize(
    ("column", "text", "value"),
    [
        ("tools", "", None),
        ("tools", "None", ()),
        ("tools", "[]", ()),
        ("tools", "search, get_order", (ExpectedCall("search"), ExpectedCall("get_order"))),
        ("tools", "['search']", (ExpectedCall("search"),)),
        ("tools", '{"name": "get", "args": {"id": "881"}}', (ExpectedCall("get", {"id": "881"}),)),
        ("forbidden_tools", "refund; cancel", ("refund", "cancel")),
        ("contains", "Hello, world", ("Hello, world",)),
        ("contains", "[1]", ("[1]",)),
        ("not_contains", '["a", "b"]', ("a", "b")),
        ("must_pass", "YES", True),
        ("approve", "no", False),
        ("approve", '{"amount": 5}', {"amount": 5}),
        ("scorers", "fuzzy, numeric", ("fuzzy", "numeric")),
        ("state", '{"user": 7}', {"user": 7}),
        ("max_steps", "5.0", 5),
        ("max_steps", "0", 0),
        ("max_tokens", "1,500", 1500),
        ("max_tokens", "1\u00a0500", 1500),
        ("max_tokens", "1.500.000", 1_500_000),
        ("max_cost_usd", "$0.05", 0.05),
        ("max_cost_usd", "0,005", 0.005),
        ("max_cost_usd", "０．０５", 0.05),
        ("max_latency_ms", "1.500,5", 1500.5),
        ("timeout", "2.125", 2.125),
    ],
)
def test_what_a_cell_stands_for(column, text, value):
    assert cell(column, text) == value


def test_semicolons_mean_that_a_comma_is_the_decimal_mark():
    assert cell("timeout", "2,125", ";") == 2.125
    assert cell("max_tokens", "1.500", ";") == 1500
    with pytest.raises(ProctorError, match="could be 1500 or 1"):
        cell("max_latency_ms", "1.500", ";")


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("tools", "N/A", "not a list of names"),
        ("tools", "get_order(881)", "not a list of names"),
        ("tools", '[{"name": "a", "arg": {}}]', "Did you mean 'args'"),
        ("tools", '[{"name": "a", "index": -1}]', "counts from 0"),
        ("contains", '["a", "b"', "not valid JSON"),
        ("max_latency_ms", "1,500", "could be 1500 or 1.5"),
        ("max_steps", "2.5", "not a whole number"),
        ("max_steps", "-1", "0 or more"),
        ("timeout", "nan", "not a number"),
        ("must_pass", "maybe", "neither true nor false"),
        ("state", "Ohio", "not a mapping"),
    ],
)
def test_an_unclear_cell_is_refused(column, text, message):
    with pytest.raises(ProctorError, match=f"cases.csv, row 2, {column}: .*{message}"):
        cell(column, text)


def test_turns_in_a_cell():
    write("cases.tsv", 'id\tturns\na\t["Hi", {"input": "Bye", "tools": []}]\n')
    assert load_cases("cases.tsv") == [TestCase("a", turns=(Turn("Hi"), Turn("Bye", tools=())))]


def test_cases_do_not_share_arguments():
    first, second = load("input;tools\n" + 'a;{"name": "f", "args": {"x": 1}}\n' * 2)
    first.tools[0].args["x"] = 2
    assert second.tools[0].args == {"x": 1}
