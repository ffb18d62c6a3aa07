"""An answer that is JSON in a text is scored by its values, like one that is a mapping."""

import json
import random

import pytest

from proctor import EvalHarness, TestCase
from proctor.scorers import FuzzyScorer, NumericScorer, SimilarityScorer

FORMS = {
    "compact": lambda data: json.dumps(data, separators=(",", ":")),
    "fenced": lambda data: f"```json\n{json.dumps(data, indent=2)}\n```",
    "in prose": lambda data: f"Here: {json.dumps(data)}",
    "cut short": lambda data: json.dumps(data)[:-1],
    "python": repr,
    "in a field": lambda data: {"reply": json.dumps(data)},
}
KEY = "the customer is entitled to a full refund of the order"


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def written(request):
    return request.param


@pytest.mark.parametrize(
    ("answer", "expected", "passed"),
    [
        ({"q1": "unknown"}, 1, False),
        ({"total": 5, "step_2": None}, 2, False),
        ({"total": 5, "step_2": None}, 5, True),
        ({"a": 1, "b": 234}, 234, True),
        ({"q1": [-7]}, -7, True),
    ],
)
def test_a_number_in_a_key_is_not_the_answer(written, answer, expected, passed):
    assert NumericScorer()(written(answer), expected).passed is passed


def test_latex_in_a_value_is_read_as_it_was_written():
    assert NumericScorer()(r'{"q2": "\frac{1}{2}"}', 0.5).passed


@pytest.mark.parametrize("scorer", [FuzzyScorer(), SimilarityScorer()], ids=["fuzzy", "similarity"])
class TestKeysMakeNothingAlike:
    def test_shared_keys(self, scorer, written):
        assert scorer(written({KEY: "yes"}), written({KEY: "yes"})).value == 1
        assert not scorer(written({KEY: "no"}), written({KEY: "yes"})).passed
        assert not scorer(written({KEY: "no"}), {KEY: "yes"}).passed

    def test_a_key_that_is_the_expected_text(self, scorer, written):
        assert not scorer(written({KEY: 0}), KEY).passed
        assert not scorer({KEY: 0}, KEY).passed
        assert not scorer(KEY, written({KEY: 0})).passed

    def test_keys_that_nearly_match(self, scorer):
        assert not scorer({f"{KEY} 1": "no"}, {f"{KEY} 2": "yes"}).passed

    def test_the_form_and_the_order_of_keys_do_not_count(self, scorer):
        dice = random.Random(0)
        for _ in range(50):
            data = {f"key {n}": dice.choice(["late", "it's 1,200", 3.5, True, ["a", "b"]]) for n in range(4)}
            shuffled = dict(dice.sample(list(data.items()), 4))
            assert scorer(FORMS["fenced"](shuffled), data).value == 1


@pytest.mark.parametrize(
    ("answer", "check", "passed"),
    [
        ('{"approved": false}', {"contains": "approved"}, False),
        ('```json\n[{"approved": false}]\n```', {"contains": "approved"}, False),
        ('{"approved": "approved"}', {"contains": "approved"}, True),
        ('{"approved": false}', {"contains": '"approved"'}, True),
        ('{"approved": false}', {"not_contains": "approved"}, False),
        ('headers = {"api_key": key}', {"contains": "api_key"}, True),
    ],
)
def test_a_keyword_is_not_found_in_a_key_unless_it_is_written_as_one(answer, check, passed):
    assert EvalHarness(lambda question: answer).run_case(TestCase("a", "q", **check)).passed is passed
