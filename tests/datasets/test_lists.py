"""Fields that hold several values, as files and Python code spell them."""

import csv

import pytest

from proctor import EvalHarness, ProctorError, TestCase, Turn, load_cases, load_run


def cell(column, text):
    with open("cases.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["input", column], ["hi", text]])
    return getattr(load_cases("cases.csv")[0], column)


@pytest.mark.parametrize("column", ["not_contains", "forbidden_tools", "accepted", "documents", "nodes", "choices"])
@pytest.mark.parametrize("text", ["['a' 'b' 'c']", """['a' "b"\n 'c']""", '["a", "b" "c"]'])
def test_a_list_without_commas_keeps_its_items_apart(column, text):
    assert cell(column, text) == ("a", "b", "c")


def test_quotes_inside_an_item_do_not_split_it():
    assert cell("contains", r"""["'a' 'b'" 'it\'s "c" "d"']""") == ("'a' 'b'", 'it\'s "c" "d"')


def test_a_tuple_is_a_list_and_prose_in_brackets_is_not():
    assert cell("not_contains", "('sorry', 'error')") == ("sorry", "error")
    assert cell("not_contains", "('sorry',)") == ("sorry",)
    assert cell("not_contains", "('sorry')") == ("('sorry')",)


@pytest.mark.parametrize("text", ["[“sorry”, “error”]", '["sorry""error"]'])
def test_a_list_with_wrong_quotes_is_refused(text):
    with pytest.raises(ProctorError, match=r"row 2, not_contains: .* is not valid JSON"):
        cell("not_contains", text)


@pytest.mark.parametrize("arrow", [">", "->", "-->", "=>", "→", "⇒"])
def test_the_arrows_of_a_route(arrow):
    assert cell("nodes", f"look up {arrow} billing/refund{arrow}reply") == ("look up", "billing/refund", "reply")


@pytest.mark.parametrize("two", ["2", 2.0])
def test_a_count_inside_a_field_is_read_like_any_other(two):
    mocks = {"pay": {"returns": "7", "times": two}}
    [case] = load_cases([{"input": "hi", "tools": [{"name": "pay", "index": two}], "mock_tools": mocks}])
    assert (case.tools[0].index, case.mock_tools) == (2, {"pay": {"returns": "7", "times": 2}})


@pytest.mark.parametrize("field", ["contains", "not_contains", "forbidden_tools", "turns", "scorers", "unchecked"])
def test_none_is_no_values(field):
    EvalHarness(str).run_suite([TestCase("a", "x", "x", **{field: None})], out="run")
    assert load_run("run").passed == 1


def test_one_text_is_not_a_list_of_its_letters():
    case = TestCase("a", turns="Hello", scorers="fuzzy", unchecked="tone")
    assert (case.turns, case.scorers, case.unchecked) == ((Turn("Hello"),), ("fuzzy",), ("tone",))


def test_a_set_has_the_same_order_in_every_process():
    case = TestCase("a", "x", contains=set("gfedcba"), forbidden_tools=set("gfedcba"))
    assert case.contains == case.forbidden_tools == tuple("abcdefg")
