from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from proctor import ProctorError, TestCase
from proctor.scorers import (
    ExactScorer,
    FuzzyScorer,
    JsonScorer,
    KeywordScorer,
    NumericScorer,
    RegexScorer,
    SimilarityScorer,
)
from proctor.scorers.number_text import last_number


class Ticket(BaseModel):
    queue: str
    urgent: bool = False


class Opaque:
    def __repr__(self):
        return "<table>"


@pytest.mark.parametrize(
    ("actual", "expected", "equal"),
    [
        (" 42\n", "42", True),
        (42, "42", True),
        ("42", 42.0, True),
        (42.0, 42, True),
        (Decimal("1.5"), 1.5, True),
        ("007", "007", True),
        ("7", "007", False),
        (7, "007", False),
        (1000, "1e3", False),
        (True, 1, False),
        (True, "1", False),
        ("true", True, True),
        ({"a": [True]}, {"a": [1]}, False),
        ((1, 2), [1, 2], True),
        ("x", None, False),
        ("None", None, False),
        (None, None, True),
        ("Paris", "paris", False),
        ("e\u0301", "é", True),
        (Ticket(queue="a"), {"queue": "a", "urgent": False}, True),
        (AIMessage("42"), 42, True),
        (Opaque(), Opaque(), False),
        (float("nan"), float("nan"), False),
    ],
)
def test_exact(actual, expected, equal):
    assert ExactScorer()(actual, expected).passed is equal


def test_a_late_difference_is_shown():
    reason = ExactScorer()("x" * 500 + "cat", "x" * 500 + "dog").reason
    assert "cat" in reason
    assert "dog" in reason


@pytest.mark.parametrize(
    ("actual", "expected", "value"),
    [
        ("Paris is the capital.", "paris is the capital of France", 0.8),
        ("the the cat", "the cat", 0.8),
        ("Orders shipped", "order shipping", 1),
        ("42.", "42", 1),
        ("", "", 0),
        ("北京是首都", "北京", 4 / 7),
        ("Москва — столица", "москва", 2 / 3),
        ("किताब", "कातिब", 0),
        ("👍", "👍", 1),
    ],
)
def test_similarity(actual, expected, value):
    assert SimilarityScorer()(actual, expected).value == pytest.approx(value)


def test_fuzzy():
    assert FuzzyScorer()("Hallo", "hello").passed
    assert FuzzyScorer()("北京", "東京").value == 0.5
    assert "0.800 is below 0.9" in FuzzyScorer(0.9)("Hallo", "hello").reason


@given(st.text(), st.text())
def test_similarities_are_symmetric_shares(one, other):
    for scorer in (FuzzyScorer(), SimilarityScorer()):
        assert 0 <= scorer(one, other).value == scorer(other, one).value <= 1


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7 * 6 = 42.", "42"),
        ("It costs $1,234.50", "1234.5"),
        ("1.234,56 €", "1234.56"),
        ("about 3,5 kg", "3.5"),
        ("0,125", "0.125"),
        ("1,000,000", "1000000"),
        ("₹12,34,567", "1234567"),
        ("1\u202f234\u202f567", "1234567"),
        ("1, 2, 3", "3"),
        ("1,2,3", "3"),
        ("-5", "-5"),
        ("−5 °C", "-5"),
        ("a loss of -$5", "-5"),
        ("温度是-5度", "-5"),
        ("pages 3-5", "5"),
        ("order A-12", "12"),
        ("- 5", "5"),
        ("**.5**", "0.5"),
        ("wait...5", "5"),
        ("6.02e23", "6.02e23"),
        ("3/4", "0.75"),
        ("on 1/2/2024", "2024"),
        ("答案是４２", "42"),
        ("٤٢٫٥", "42.5"),
        ("12 m²", "12"),
    ],
)
def test_the_last_number(text, number):
    assert last_number(text).value == Decimal(number)


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{}", "{:,}", "So it is {:,}.", "({})"]))
def test_a_formatted_number_reads_back(number, template):
    assert last_number(template.format(number)).value == number


@given(st.text("0123456789.,-/e '٤"))
def test_no_text_breaks_the_number_reader(text):
    assert (last_number(text) is None) == (not any(map(str.isdigit, text)))


def test_numeric():
    assert NumericScorer()("The answer is 42.0", "#### 42").passed
    assert NumericScorer()(0.1 + 0.2, "0.3").passed
    assert not NumericScorer()("142", 42).passed
    assert not NumericScorer()(10**18 + 1, 10**18).passed
    assert not NumericScorer()(2e-10, 1e-10).passed
    assert NumericScorer(tolerance=0.01)("3.15", 3.14).passed
    assert NumericScorer(relative_tolerance=0.1)("105", 100).passed
    assert NumericScorer(decimal_mark=",")("1.234", 1234).passed
    assert "no number" in NumericScorer()("none", 1).reason


def test_regex():
    assert RegexScorer(r"\d{3}")("order 881").passed
    assert RegexScorer(ignore_case=True)("Friday", "^fri").passed
    assert RegexScorer("^a")("ba").reason == "'^a' does not match 'ba'"
    with pytest.raises(ProctorError, match="not a valid regular expression"):
        RegexScorer("(")


@pytest.mark.parametrize(
    ("scorer", "actual", "expected", "reason"),
    [
        (JsonScorer(), 'Sure:\n```json\n{"a": 1}\n```', '{"a": 1.0}', ""),
        (JsonScorer(), '{"a": 1, "b": 2}', {"a": 1}, "$ has the unexpected keys ['b']"),
        (JsonScorer(subset=True), '{"a": [{"b": 1, "c": 2}], "d": 0}', {"a": [{"b": 1}]}, ""),
        (JsonScorer(), '{"a": [true]}', {"a": [1]}, "at $.a[0], expected 1, got True"),
        (JsonScorer(), "[1]", [1, 2], "$ has 1 items, and 2 were expected"),
        (JsonScorer(), "NaN", 1, "not JSON (NaN is not a JSON value): 'NaN'"),
        (JsonScorer(Ticket), '{"urgent": true}', {}, "not a valid Ticket: queue: Field required"),
        (JsonScorer(Ticket, subset=True), Ticket(queue="a"), {"queue": "a"}, ""),
    ],
)
def test_json(scorer, actual, expected, reason):
    score = scorer(actual, expected)
    assert (score.passed, score.reason) == (not reason, reason)


def test_keywords():
    case = TestCase("a", "x", contains=["STRASSE", "can't", "refund"], not_contains=["sorry"])
    score = KeywordScorer()("Sorry, I can’t find Straße 5", case)
    assert score.value == 0.5
    assert score.reason.startswith("missing 'refund', has unwanted 'sorry'")
