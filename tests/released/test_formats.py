"""Files as each release wrote them. Never write them again: add a folder for a new format instead."""

import shutil

import pytest

from proctor import EvalHarness, compare, load_run, rescore
from proctor.render import FORMATS

from released.suite import CASES, PRICING, agent
from support import ROOT


@pytest.fixture(autouse=True, params=["format-1"])
def files(request, tmp_path):
    shutil.copytree(ROOT / "tests" / "released" / request.param, tmp_path, dirs_exist_ok=True)


def test_a_run_opens_whole():
    report = load_run("run")
    assert list(report.cases) == CASES
    assert (report.passed, report.total_tokens, report.total_cost_usd) == (1, 660, pytest.approx(0.00072))
    assert [result.status for result in report.case_results] == ["passed", "over_budget", "failed"]
    assert (report.comparison.verdict, report.comparison.broke, len(report.confirmations)) == ("regressed", ["chat"], 9)
    first = report.case_results[0]
    assert [(call.name, call.args, call.output) for call in first.tool_calls] == [("lookup", {"order_id": 7}, "Friday")]
    assert [len(prompt) for prompt in first.trace.prompts().values()] == [1, 3]
    assert all(report.render(format) for format in FORMATS)
    assert rescore("run").passed == 1


def test_a_baseline_still_pairs_with_its_cases():
    comparison = compare("baseline.json", EvalHarness(agent(), pricing=PRICING).run_suite(CASES))
    assert (comparison.verdict, comparison.edited, comparison.changes["tokens"].cases) == ("unchanged", [], 3)


def test_a_run_keeps_the_rules_that_it_was_judged_by():
    flip = load_run("run").comparison.flips[0]
    assert (flip.failures, flip.needed, load_run("run").exit_code) == (10, 10, 1)
    assert compare("baseline.json", "run").verdict == "regressed"


def test_an_old_run_or_file_knows_its_scorers():
    same = EvalHarness(agent(), pricing=PRICING).run_suite(CASES, baseline="run")
    assert (same.comparison.verdict, same.exit_code) == ("unchanged", 0)
    other = EvalHarness(agent(), "fuzzy", pricing=PRICING).run_suite(CASES)
    assert compare("run", other).verdict == compare("baseline.json", other).verdict == "inconclusive"


def test_a_recording_still_answers():
    report = EvalHarness(agent(AssertionError("a model was called")), replay="calls.db").run_suite(CASES)
    assert [result.status for result in report.case_results] == ["passed", "over_budget", "passed"]
