"""The gate under --record and --replay."""

import random

import pytest

from proctor import EvalHarness, TestCase, load_run
from proctor.scorers import JudgeScorer
from proctor.testing import ScriptedChatModel

CASES = [TestCase(n, str(n), "yes") for n in range(8)]


def run(reply, baseline=None, after=str, prompt="{}", out=None, **settings):
    """`reply` is the model, and `after` the agent's own code."""
    model = ScriptedChatModel(lambda chat: reply(chat[-1].text))

    def agent(question):
        return after(model.invoke(prompt.format(question)).text)

    return EvalHarness(agent, **settings).run_suite(CASES, baseline=baseline, out=out)


def always(question):
    return "yes"


def never_asked(question):
    raise AssertionError("a model was called")


def outcome(report):
    confirmations = [(result.case_id, result.repeat, result.passed) for result in report.confirmations]
    return report.exit_code, report.comparison.verdict, report.comparison.broke, confirmations


@pytest.mark.parametrize("broken", [None, "3"])
@pytest.mark.parametrize("seed", range(4))
def test_a_replay_gives_the_verdict_of_the_run_that_recorded_it(seed, broken):
    chance = random.Random(seed)

    def before(question):
        return "yes" if question == "3" or chance.random() < 0.8 else "no"

    base = run(before, repeats=5, record="base.db")
    recorded = run(lambda question: "no" if question == broken else before(question), base, record="calls.db")
    replayed = run(never_asked, base, replay="calls.db", out="run")
    assert outcome(replayed) == outcome(recorded) == outcome(load_run("run"))
    assert replayed.exit_code == (1 if broken else 0)


def test_replaying_one_failure_confirms_nothing():
    base = run(always, repeats=5)
    run(lambda question: "no" if question == "3" else "yes", record="calls.db")
    report = run(never_asked, base, replay="calls.db")
    assert outcome(report) == (3, "inconclusive", ["3"], [])
    assert "--record" in report.comparison.explanation

    assert run(always, base, record="calls.db").exit_code == 0
    assert run(never_asked, base, replay="calls.db").exit_code == 0


def test_a_case_that_breaks_on_the_replies_it_passed_with_has_regressed():
    run(always, record="calls.db").save_baseline("base.json")
    answers = iter(["yes", "no", *["yes"] * 6])
    report = run(never_asked, "base.json", after=lambda text: next(answers), replay="calls.db")
    assert outcome(report) == (1, "regressed", ["1"], [])
    assert "same model replies" in report.comparison.explanation


def test_a_miss_fails_the_gate_even_on_a_known_failure():
    base = run(lambda question: "yes" if question == "0" else "no", record="calls.db")
    report = run(never_asked, base, prompt="Well? {}", replay="calls.db")
    assert outcome(report) == (1, "regressed", ["0"], [])
    assert set(report.comparison.unexcused.values()) == {"not in the recording"}


def test_a_case_that_calls_no_model_is_run_again():
    run(always, record="calls.db")
    report = EvalHarness(lambda text: "no" if text == "3" else "yes", replay="calls.db").run_suite(
        CASES, baseline=run(always)
    )
    assert (report.exit_code, report.comparison.broke, len(report.confirmations)) == (1, ["3"], 9)


def test_a_judge_that_has_no_further_reply_confirms_nothing():
    def judged(grades, baseline=None, **settings):
        judge = JudgeScorer(ScriptedChatModel(lambda chat: f'{{"score": {grades.pop(0)}}}'))
        return EvalHarness(always, judge, **settings).run_suite(CASES[:2], baseline=baseline)

    base = judged([1] * 10, repeats=5)
    judged([1, 0], record="calls.db")
    assert judged([], base, replay="calls.db").exit_code == 3
