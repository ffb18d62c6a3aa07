"""Answers and verdicts that look like a pass to a careless reader, and right ones that look wrong."""

import pytest

from proctor import EvalHarness, ProctorError, TestCase, record_retrieval
from proctor.scorers import GroundedScorer, JudgeScorer
from proctor.testing import ScriptedChatModel


def answered(answer, scorer=None, question="?", **fields):
    return EvalHarness(lambda _: answer, scorer).run_case(TestCase("a", question, **fields))


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("It is negative 5.", -5, 5),
        ("Minus 5 degrees", -5, 5),
        ("8 minus 5", 5, -5),
        ("False negative 5", 5, -5),
        ("It cost $5 million.", 5_000_000, 5),
        ("It cost $1.5M.", 1_500_000, 1.5),
        ("£40k a year", 40_000, 40),
        ("It boils at 373K", 373, 373_000),
        (r"0.1\overline{6}", 1 / 6, 6),
        ("Refunds take 5 days [1].", 5, 1),
        ("Refunds take 5 days.[1][2, 3]", 5, 3),
        ("It takes 5 days【4:0†source】", 5, 0),
        ("6 times 7 is [42]", 42, 7),
        (r"\boxed{x_1 = -2}", -2, 1),
        (r"\boxed{\frac{1}{3} \approx 0.33}", 0.33, 3),
        (r"\boxed{\$12 \text{ a day}}", 12, 1),
    ],
)
def test_the_number_that_an_answer_gives(answer, right, wrong):
    assert [answered(answer, "numeric", expected_output=each).passed for each in (right, wrong)] == [True, False]


def test_a_scale_may_be_left_to_the_question():
    assert answered("$5 million", "numeric", "What did it cost, in millions?", expected_output=5).passed


@pytest.mark.parametrize(
    "formula", ["1, 2", "1,2,2", "x+2", "x - 2", "2x", r"\pm 2", r"\log 2", "x > 2", "3+2i", "1:2"]
)
def test_a_box_that_holds_more_than_a_number_is_not_that_number(formula):
    assert not answered(rf"\boxed{{{formula}}}", "numeric", expected_output=2).passed


@pytest.mark.parametrize("expected", ["(3, 2)", "3:2", "5+2i", "2024-05-02", "1,2,2", r"So \boxed{3, 2}."])
def test_an_expected_value_that_is_several_numbers_is_refused(expected):
    with pytest.raises(ProctorError, match="or several"):
        answered("2", "numeric", expected_output=expected)


@pytest.mark.parametrize("expected", ["6 - 4 = 2", "Take 4 from 6.\n#### 2", "Of the 6, only 2 are left.", "2 m"])
def test_an_expected_value_may_show_its_working(expected):
    assert answered("2", "numeric", expected_output=expected).passed


@pytest.mark.parametrize(
    "text",
    [
        "<|START_THINKING|>Lima?<|END_THINKING|>Quito",
        "<|channel>thought\nLima?<channel|>Quito",
        "analysisIt may be Lima.assistantfinalQuito",
        'Well. <think mode="long">Lima?</think>Quito',
    ],
)
def test_more_spellings_of_thinking(text):
    assert answered(text, contains=["Quito"], not_contains=["Lima"]).passed


@pytest.mark.parametrize(
    ("answer", "letter"),
    [
        ("(a) First find the seeds.\n\nThey are inside.\n\nThe answer is (B).", "B"),
        ("a) First find the seeds, which", None),
        ("a) Oak", "A"),
        ("a", "A"),
        ("a) because it has acorns", "A"),
        ("[[B]]", "B"),
        ("The answer is B. No wait, C", None),
        ("Some say the answer is B, but it is C", None),
        ("The answer is B, but C is tempting.", "B"),
    ],
)
def test_the_option_that_an_answer_commits_to(answer, letter):
    passing = [each for each in "ABC" if answered(answer, expected_output=each, choices=["Oak", "Pear", "Ice"]).passed]
    assert passing == ([letter] if letter else [])


@pytest.mark.parametrize("key", ["pass", "passed", "success"])
def test_a_result_that_says_that_it_failed_has_failed(key):
    assert answered("x", lambda actual: {key: False, "score": 1}).status == "failed"
    assert answered("x", lambda actual: {key: True, "score": 1}).passed


@pytest.mark.parametrize("returned", ["Verdict: FAIL", "GRADE: I", "**Result:** incorrect", "unsafe"])
def test_a_failure_in_other_words_does_not_leave_the_case_passing(returned):
    assert answered("x", ["exact", lambda actual: returned], expected_output="x").status == "scorer_error"


@pytest.mark.parametrize("value", [False, 0])
def test_a_false_value_does_not_leave_the_case_passing(value):
    def correct(outputs):
        return {"key": "correct", "value": value}

    case = TestCase("a", "a", "A")
    assert EvalHarness(str.upper, ["exact", correct]).run_case(case).status == "scorer_error"
    result = EvalHarness(str.upper, ["exact", correct], report_only="correct").run_case(case)
    assert result.passed and result.scores["correct"].label is value


def test_a_verdict_with_two_scores_is_unclear():
    judge = JudgeScorer(ScriptedChatModel(['{"score": 0, "reason": "It wrote ", "score": 1}']), "Is right.")
    assert answered("x", judge).status == "scorer_error"


def test_a_claim_that_the_judge_calls_unsupported_has_no_support():
    def agent(question):
        record_retrieval(question, ["Refunds take five days."])
        return "Nine days."

    model = ScriptedChatModel(['{"claims": [{"claim": "Nine days.", "passages": [1], "supported": false}]}'])
    result = EvalHarness(agent, GroundedScorer(model)).run_case(TestCase("a", "How long?"))
    assert result.reasons == ["grounded: no support for 'Nine days.'"]
