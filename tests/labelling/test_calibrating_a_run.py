import json
from pathlib import Path

import pytest

from proctor import EvalHarness, ProctorError, TestCase, calibrate, rescore
from proctor.testing import ScriptedChatModel

from support import write
from support.labels import label

# The input is the answer.
CASES = [
    TestCase("right", "Paris", "Paris"),
    TestCase("typo", "Pariss", "Paris"),
    TestCase("rude", "Lima", "Lima", contains="please"),
    TestCase("wrong", "Oslo", "Rome"),
    TestCase("unlabelled", "Bern", "Bern"),
]
VERDICTS = {"right": True, "typo": True, "rude": False, "wrong": False}


def labelled_run(*scorers, **settings):
    report = EvalHarness(str, list(scorers) or None, **settings).run_suite(CASES, out="run")
    for case_id, passed in VERDICTS.items():
        label("run", case_id, passed)
    return report


def counts(result):
    return result.true_pass, result.false_pass, result.false_fail, result.true_fail


def test_the_stored_scores_are_measured_together_or_alone(cli):
    report = labelled_run()
    assert counts(calibrate(report)) == counts(calibrate(Path("run"))) == (1, 0, 1, 2)
    assert counts(calibrate("run", score="exact")) == (1, 1, 1, 1)
    assert "stored scores of exact, keyword, together" in cli("calibrate", "run").stdout
    assert json.loads(cli("calibrate", "run", "--score", "exact", "--json").stdout)["false_pass"] == 1


def test_a_named_scorer_gets_only_the_labelled_answers_with_their_cases():
    labelled_run(collect=True)
    seen = []

    def starts_right(actual, expected, case):
        seen.append(case.case_id)
        return actual.startswith(expected)

    assert counts(calibrate("run", starts_right)) == (2, 1, 0, 1)
    assert seen == list(VERDICTS)


def test_a_bare_name_has_the_options_of_the_run(cli):
    labelled_run({"fuzzy": {"threshold": 0.99}})
    assert counts(calibrate("run", {"fuzzy": {"threshold": 0.8}})) == (2, 1, 0, 1)
    result = json.loads(cli("calibrate", "run", "--scorer", "fuzzy", "--json").stdout)
    assert (result["true_pass"], result["false_fail"]) == (1, 1)
    assert result["notes"] == ["Measured: fuzzy, run just now, with the options that it had in the run."]


def test_a_judge_that_cannot_be_imported_does_not_stop_another_scorer():
    labelled_run("judge", judge_model=ScriptedChatModel(script=['{"reason": "ok", "score": 1}'] * 9))
    assert counts(calibrate("run", "exact")) == (1, 1, 1, 1)


def test_a_collected_run_is_labelled_and_then_scored():
    labelled_run(collect=True)
    with pytest.raises(ProctorError, match=r"no scores for its labelled answers.*--scorer"):
        calibrate("run")
    assert counts(calibrate(rescore("run", "exact", out="scored"))) == (1, 0, 1, 2)


def test_each_attempt_is_measured_against_its_own_label(cli):
    answers = iter(["yes", "no", "yes", "no"])
    EvalHarness(lambda _: next(answers), repeats=4).run_suite([TestCase("a", "?", "yes")], out="run")
    for repeat, passed in {0: True, 2: False, 3: False}.items():
        label("run", "a", passed, repeat=repeat)
    for result in (calibrate("run"), calibrate("run", "exact"), calibrate("run", "exact", repeats=3)):
        assert counts(result) == (1, 1, 0, 1)
        assert [each.repeat for each in result.disagreements] == [2]
    assert "a, attempt 3" in cli("calibrate", "run").stdout


def test_the_other_checks_of_a_case_are_not_the_scorers_verdict():
    rows = "input,expected,actual,label,documents\nq,A,A,pass,faq.md\nr,A,B,fail,faq.md\n"
    assert counts(calibrate(write("labelled.csv", rows), "exact")) == (1, 0, 0, 1)


def test_an_attempt_with_no_answer_and_a_note_alone_are_left_out():
    cases = [TestCase(text, text, 1) for text in ("1", "2", "3", "crash")]
    EvalHarness(int).run_suite(cases, out="run")
    for case_id, passed in {"1": True, "2": False, "3": None, "crash": False}.items():
        label("run", case_id, passed, note="seen")
    result = calibrate("run")
    assert counts(result) == (1, 0, 0, 1)
    assert result.notes[1:] == ["Left out: 1 label of attempts that gave no answer to score."]


def test_a_scorer_gets_no_credit_for_answers_that_it_does_not_apply_to():
    labelled_run()
    with pytest.raises(ProctorError, match="that the scorer applies to is a fail"):
        calibrate("run", score="keyword")
    cases = [case.expect_output_contains("Paris") if case.case_id == "right" else case for case in CASES]
    rescore("run", cases=cases, out="again")
    for result in (calibrate("again", score="keyword"), calibrate("again", "keyword")):
        assert counts(result) == (1, 0, 0, 1)
        assert result.notes[1:] == ["Left out: 2 labels of answers that the scorer does not apply to."]


def test_no_labels_or_labels_of_one_kind_are_refused_before_any_scorer_runs():
    calls = []
    report = EvalHarness(str).run_suite(CASES, out="run")
    with pytest.raises(ProctorError, match=r"run has no labels\. Make some with: proctor view"):
        calibrate(report, lambda actual: calls.append(actual))
    for passed, message in {True: "is a pass.*that fail too", False: "is a fail.*that pass too"}.items():
        label("run", "right", passed)
        with pytest.raises(ProctorError, match=message):
            calibrate(report, lambda actual: calls.append(actual))
    assert calls == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "exat"}, "exact"),
        ({"score": "fuzzy"}, "fuzzy is only reported"),
        ({"score": "exact", "scorer": "exact"}, "Keep one"),
        ({"judge_model": "openai:x"}, "judge_model cannot change stored scores"),
        ({"scorer": "exact", "fields": {"input": "q"}}, "fields applies to a dataset"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message):
    labelled_run("exact", "fuzzy", report_only=["fuzzy"])
    with pytest.raises(ProctorError, match=message):
        calibrate("run", **options)


def test_what_holds_no_labels_of_a_run_is_refused():
    with pytest.raises(ProctorError, match="this run has none"):
        calibrate(EvalHarness(str).run_suite(CASES))
    with pytest.raises(ProctorError, match="nope is not a run folder"):
        calibrate("nope")
    with pytest.raises(ProctorError, match="Name the scorer"):
        calibrate(write("labelled.csv", "input,actual,label\nq,a,pass\n"))


def test_a_scorer_that_breaks_on_a_bad_answer_has_not_caught_it():
    def lenient(actual):
        if actual == "unread":
            raise RuntimeError("the judge is down")
        return True

    verdicts = {"good": True, "bad": False, "unread": False}
    EvalHarness(str, lenient).run_suite([TestCase(name, name) for name in verdicts], out="broken")
    for name, verdict in verdicts.items():
        label("broken", name, verdict)
    for result in (calibrate("broken"), calibrate("broken", lenient)):
        assert (result.true_fail, result.false_pass_rate.value, result.agreement.value) == (0, 1, 0.5)
        assert [each.case_id for each in result.unscored] == ["unread"]
