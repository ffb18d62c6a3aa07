"""What a baseline does not excuse."""

import json
import os
from pathlib import Path

import pytest

from proctor import EvalHarness, TestCase, compare, load_run, record_tool_call
from proctor.scorers import FuzzyScorer, JudgeScorer, TrajectoryScorer
from proctor.testing import ScriptedChatModel

from support import proctor, write
from support.runs import write_cases

CASES = [TestCase(n, n, str(n)) for n in range(20)]


def run(cases=CASES, baseline=None, wrong=(), raising=(), scorer=None, out=None, **settings):
    def agent(number):
        if number in raising:
            raise ValueError("no")
        return "?" if number in wrong else str(number)

    return EvalHarness(agent, scorer, **settings).run_suite(cases, baseline=baseline, out=out)


def halves(actual, expected):
    return 1.0 if actual == expected else 0.5


class Shorter:
    def __init__(self, most):
        self.most = most

    def __call__(self, actual):
        return len(actual) <= self.most


JUDGE = ScriptedChatModel(lambda chat: '{"score": 1}')


def test_a_new_or_edited_case_must_pass():
    base = run(wrong={1})
    cases = [CASES[0].replace(expected_output="zero"), *CASES[1:], TestCase("new", 70, "70")]
    report = run(cases, base, wrong={1, 70})
    assert (report.exit_code, list(report.comparison.unexcused)) == (1, ["0", "new"])
    assert "(new or edited): 0, new." in report.gate_failures[0]
    assert compare(base, report).verdict == "inconclusive"
    assert run(cases[1:], base, wrong={1}).exit_code == 0


def test_errors_under_an_edited_timeout_fail_the_gate():
    cases = [CASES[0], *(case.replace(timeout=5) for case in CASES[1:])]
    report = run(cases, run(), raising=range(1, 20))
    assert (report.exit_code, len(report.comparison.unexcused)) == (1, 19)


def test_a_known_wrong_answer_does_not_excuse_a_crash():
    report = run(baseline=run(wrong={1, 2}), wrong={1}, raising={2})
    assert (report.exit_code, report.comparison.unexcused) == (1, {"2": "now ends in an error"})
    assert run(baseline=report, wrong={1}, raising={2}).exit_code == 0


def test_one_stray_error_on_a_known_failure_is_chance():
    errors = [ValueError("once")]

    def agent(number):
        if number == 1 and errors:
            raise errors.pop()
        return "?" if number == 1 else str(number)

    report = EvalHarness(agent).run_suite(CASES, baseline=run(wrong={1}))
    assert (report.exit_code, len(report.confirmations)) == (0, 1)


@pytest.mark.parametrize("broken", [{"raising": range(20)}, {"scorer": lambda actual: None}])
def test_a_run_in_which_nothing_was_checked_fails(broken):
    report = run(baseline=run(**broken), **broken)
    assert report.exit_code == 1
    assert "nothing in the run was checked" in report.gate_failures[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"scorer": lambda actual: True}),
        ({}, {"scorer": ["exact", "fuzzy"]}),
        ({"scorer": Shorter(3)}, {"scorer": Shorter(5)}),
        ({"scorer": JudgeScorer(JUDGE)}, {"scorer": JudgeScorer(JUDGE, "Is polite")}),
        ({"scorer": "fuzzy"}, {"scorer": FuzzyScorer(0.1)}),
        ({"scorer": halves}, {"scorer": halves, "pass_threshold": 0.5}),
    ],
)
def test_other_scorers_are_neither_an_improvement_nor_no_change(before, after):
    run(wrong=range(10), **before).save_baseline("base.json")
    report = run(baseline="base.json", wrong=range(10), out="new", **after)
    assert (report.exit_code, report.comparison.verdict) == (3, "inconclusive")
    assert "judged differently" in report.comparison.explanation
    assert load_run("new").comparison == report.comparison
    assert compare("base.json", "new").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, "exact"),
        ("fuzzy", FuzzyScorer()),
        ({"fuzzy": {"threshold": 0.5}}, FuzzyScorer(0.5)),
        (["exact", {"trajectory": {"ignore_tools": "log"}}], [TrajectoryScorer(ignore_tools=["log"]), "exact"]),
    ],
)
def test_a_scorer_is_the_same_however_it_is_written(before, after):
    run(scorer=before).save_baseline("base.json")
    assert run(scorer=after, baseline="base.json").comparison.verdict == "unchanged"


def test_a_judge_is_the_same_by_name_and_as_an_object():
    assert run(scorer=JudgeScorer(JUDGE), baseline=run(scorer="judge", judge_model=JUDGE)).exit_code == 0


def test_a_scorer_is_the_same_from_any_folder_and_interface(monkeypatch):
    write(
        "evals/own_checks.py",
        """
        def agent(number):
            return number

        def same(actual, expected):
            return actual == expected

        class Small:
            def __call__(self, actual):
                return actual < 9

        small = Small()
        """,
    )
    write_cases(3, "evals/cases.jsonl")
    write(
        "evals/s.yaml",
        "{agent: own_checks.py:agent, cases: cases.jsonl, scorers: [own_checks.py:same, own_checks.py:small]}",
    )
    assert proctor("run", "evals/s.yaml", "--out", "base").returncode == 0
    assert proctor("run", "s.yaml", "--baseline", os.path.join("..", "base"), cwd="evals").returncode == 0

    monkeypatch.syspath_prepend("evals")
    from own_checks import agent, same, small

    assert EvalHarness(agent, [same, small]).run_suite(load_run("base").cases, baseline="base").exit_code == 0


def test_a_file_that_names_no_scorers_is_told_by_its_scores():
    run().save_baseline("base.json")
    cases = json.loads(Path("base.json").read_text())["cases"]
    Path("base.json").write_text(json.dumps({"proctor_baseline": 1, "cases": cases}))
    assert run(baseline="base.json").comparison.verdict == "unchanged"
    assert run(baseline="base.json", scorer="fuzzy").comparison.verdict == "inconclusive"


def test_a_forbidden_call_in_a_confirming_attempt_is_not_excused():
    def gated(steps, baseline=None):
        def agent(text):
            step = steps.pop(0)
            if step == "delete":
                record_tool_call("delete", {})
            return step

        case = TestCase("a", "x", "right", forbidden_tools=["delete"])
        return EvalHarness(agent).run_suite([case], baseline=baseline)

    base = gated(["right"])
    assert gated(["wrong", "wrong", "right"], base).exit_code == 0
    report = gated(["wrong", "delete", "right"], base)
    assert (report.exit_code, report.comparison.unexcused) == (1, {"a": "now calls the forbidden delete"})


def test_a_scorer_whose_code_was_edited_is_another_scorer():
    write_cases(10)
    write("agent.py", "def agent(text): return '?'")

    def exit_code(body, *flags):
        write("checks.py", f"def correct(actual, expected):\n    {body}")
        return proctor(
            "run", "cases.jsonl", "--agent", "agent.py:agent", "--scorer", "checks.py:correct", *flags
        ).returncode

    assert exit_code("return actual == expected", "--out", "base") == 1
    assert exit_code("return (actual==expected)  # Laid out anew.", "--baseline", "base") == 0
    assert exit_code("return True", "--baseline", "base") == 3
