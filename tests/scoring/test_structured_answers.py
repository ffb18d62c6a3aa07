"""A structured answer earns nothing by its keys, and a failure is not lost for want of a score."""

import pytest

from proctor import EvalHarness, ProctorError, TestCase


def scored(answer, scorer, **fields):
    return EvalHarness(lambda question: answer, scorer).run_case(TestCase("a", "?", **fields))


def test_a_digit_in_a_key_is_not_the_answer():
    assert not scored({"q1": "unknown"}, "numeric", expected_output=1).passed
    assert scored({"total": 5, "line2": "none"}, "numeric", expected_output=5).passed
    assert scored(5, "numeric", expected_output={"total": 5, "line2": "none"}).passed


@pytest.mark.parametrize("scorer", ["fuzzy", "similarity"])
@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: {"rows": [value]}])
def test_shared_keys_do_not_make_values_alike(scorer, wrap):
    key = "is_the_customer_eligible_for_a_refund"
    expected = wrap({key: "yes"})
    assert scored(wrap({key: "no"}), scorer, expected_output=expected).scores[scorer].value == 0
    assert scored(wrap({key: "Yes"}), scorer, expected_output=expected).passed
    assert not scored(wrap({"other": "yes"}), scorer, expected_output=expected).passed
    assert not scored(wrap({key: "yes", "other": "no"}), scorer, expected_output=expected).passed


def test_returning_nothing_is_not_valid_json():
    assert scored(None, "json").reasons == ["json: the agent returned nothing"]
    assert scored(None, "json", expected_output=None).passed
    assert scored("null", "json").passed


@pytest.mark.parametrize("verdict", [{"passed": False, "comment": "rude"}, {"pass": False, "value": "rude"}])
def test_a_failure_with_no_score_fails(verdict):
    result = scored("x", ["exact", lambda actual: verdict], expected_output="x")
    assert (result.status, result.scores["scorer"].value) == ("failed", 0)


@pytest.mark.parametrize("threshold", [-1, 80])
def test_a_threshold_of_a_case_is_from_0_to_1(threshold):
    with pytest.raises(ProctorError, match="the threshold of exact must be a number from 0 to 1"):
        scored("y", "exact", expected_output="x", thresholds={"exact": threshold})
