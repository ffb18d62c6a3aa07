import asyncio
import operator
import sys
import threading
from decimal import Decimal

import numpy
import pytest

from proctor import AgentOutput, EvalHarness, ProctorError, Score, Scorer, TestCase
from proctor.scorers import FuzzyScorer

from support.agents import attempt, scripted


def scored(scorer, **case):
    return EvalHarness(str.upper, scorer).run_case(TestCase("id", "x", **case))


def test_parameters_are_filled_by_name():
    seen = {}

    def check(trace, case, *, input, expected, actual, other="kept"):
        seen.update(locals())
        return True

    assert scored(check, expected_output="E").scores == {"check": Score(1.0, True)}
    assert (seen["actual"], seen["expected"], seen["input"], seen["other"]) == ("X", "E", "x", "kept")
    assert (seen["case"].case_id, seen["trace"].tool_calls) == ("id", [])


@pytest.mark.parametrize(
    "scorer", [lambda got, want: (got, want) == ("X", "XY"), lambda output, expected: output in expected, operator.lt]
)
def test_two_other_names_get_actual_and_expected(scorer):
    assert scored(scorer, expected_output="XY").passed


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (lambda answer: True, "asks for answer. Its parameters may be: actual, expected"),
        (lambda answer, trace: True, "asks for answer"),
        (lambda: True, "asks for nothing"),
        (FuzzyScorer, r"Pass an instance: FuzzyScorer\(\)"),
        ("fuzy", "Did you mean 'fuzzy'"),
        ({"fuzzy": {"treshold": 1}}, "Did you mean 'threshold'"),
        ({"fuzzy": {"threshold": 80}}, "from 0 to 1"),
        ("judge", "needs a model"),
        (3, "must be a function"),
    ],
)
def test_a_bad_scorer_is_refused_at_once(scorer, message):
    with pytest.raises(ProctorError, match=message):
        EvalHarness(str.upper, scorer)


def test_an_expected_value_that_cannot_be_scored_is_refused_before_the_run():
    asked = []
    with pytest.raises(ProctorError, match="Case 'b': the numeric scorer finds no number"):
        EvalHarness(asked.append, "numeric").run_suite([TestCase("a", "x", 1), TestCase("b", "x", "many")])
    assert not asked


@pytest.mark.parametrize("returned", [float("nan"), 1.5, -1, None, [], Score(2), Score(None), {"grade": 1}])
def test_what_is_not_a_score_is_the_scorers_error(returned):
    result = scored(lambda actual: returned)
    assert (result.status, result.passed, result.correctness_score, result.actual_output) == (
        "scorer_error",
        False,
        0,
        "X",
    )


@pytest.mark.parametrize("returned", [True, 1, 1.0, Decimal(1), numpy.True_, numpy.float32(1), Score(0.1, True)])
def test_what_passes(returned):
    assert scored(lambda actual: returned).passed


def test_the_threshold_applies_to_numbers():
    assert scored(lambda actual, expected: 0.9, expected_output="Y").reasons == [
        "scorer: scored 0.9: expected 'Y', got 'X'"
    ]
    assert attempt(str, settings={"scorer": lambda actual: 0.9, "pass_threshold": 0.9}).passed
    assert not attempt(str, settings={"scorer": lambda actual: False, "pass_threshold": 0.01}).passed


async def async_upper(text):
    return text.upper()


@pytest.mark.parametrize("agent", [str.upper, async_upper])
def test_a_scorer_that_raises_exits_or_hangs_costs_only_its_case(agent):
    release = threading.Event()

    def sync(input):
        return {"raise": lambda: 1 / 0, "exit": sys.exit, "hang": lambda: release.wait(30)}.get(input, lambda: True)()

    async def waits(input):
        return await asyncio.sleep(30 * (input == "wait"), True)

    cases = [TestCase(name, name) for name in ("raise", "exit", "hang", "wait", "fine")]
    report = EvalHarness(agent, [sync, waits], timeout=0.5).run_suite(cases)
    release.set()
    assert [result.status for result in report.case_results] == ["scorer_error"] * 4 + ["passed"]
    assert "waits: it did not finish within 0.5 s" in report.case_results[3].error
    assert report.case_results[2].actual_output == "HANG"


def test_a_scorer_that_needs_a_reference_is_skipped_without_one():
    result = scored(["exact", lambda actual, expected: False], contains="X")
    assert (result.passed, list(result.scores)) == (True, ["keyword"])


def test_a_case_on_which_nothing_was_checked_cannot_pass():
    assert scored(None).error.startswith("Nothing was checked")
    assert not scored(lambda actual: "a label").passed


def test_null_is_a_value():
    assert scored(None, expected_output=None).reasons == ["exact: expected None, got 'X'"]


def test_a_cases_own_expectations_are_always_checked():
    case = TestCase("a", "x", "x").expect_tool_call("f").expect_tool_call("g").expect_output_contains("x")
    result = EvalHarness(lambda text: AgentOutput(text, tool_calls=["f"]), "fuzzy").run_case(case)
    assert {name: score.value for name, score in result.scores.items()} == {"fuzzy": 1, "trajectory": 0.5, "keyword": 1}
    assert (result.passed, result.correctness_score) == (False, pytest.approx(2.5 / 3))


def test_scorers_with_one_name_are_both_kept_and_cannot_change_the_answer():
    result = EvalHarness(list, [lambda actual: not actual.clear(), lambda actual: actual == ["x"]]).run_case(
        TestCase("a", "x")
    )
    assert (list(result.scores), result.passed, result.actual_output) == (["scorer", "scorer_2"], True, ["x"])


@pytest.mark.parametrize("base", [Scorer, FuzzyScorer])
def test_a_subclass_is_timed_and_its_spend_is_counted(base):
    release = threading.Event()

    class Careful(base):
        def __call__(self, actual):
            scripted("fine").invoke(actual)
            return Score(1.0) if actual == "quick" else release.wait(30)

    report = EvalHarness(str, Careful(), timeout=0.3).run_suite(TestCase(text, text) for text in ("quick", "slow"))
    release.set()
    assert [result.status for result in report.case_results] == ["passed", "scorer_error"]
    assert report.judge_spend.tokens == 220


def test_a_subclass_may_opt_out_of_supervision():
    class SameThread(Scorer):
        instant = True

        def __call__(self, actual):
            return actual == threading.get_ident()

    async def agent(text):
        return threading.get_ident()

    assert EvalHarness(agent, SameThread()).run_case(TestCase("a", "x")).scores == {"SameThread": Score(1.0, True)}
