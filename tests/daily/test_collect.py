import json
import math
import re
from xml.etree import ElementTree

import pytest

from proctor import EvalHarness, ProctorError, TestCase, compare, load_run, rescore

from support import proctor, write

CASES = [TestCase("a", "a", category="letters"), TestCase("b", "b", "wrong"), TestCase("crash", "crash")]


def agent(text):
    if text == "crash":
        raise KeyError("no such order")
    return text.upper()


@pytest.fixture(params=["live", "loaded"])
def report(request):
    live = EvalHarness(agent, collect=True, repeats=2).run_suite(CASES, out="run")
    return live if request.param == "live" else load_run("run")


def test_answers_are_kept_and_only_a_crash_fails(report):
    assert [result.status for result in report.case_results[::2]] == ["collected", "collected", "error"]
    assert (report.passed, report.collected, report.failed, report.errors, report.exit_code) == (0, 2, 1, 1, 1)
    assert math.isnan(report.overall_pass_rate)
    assert math.isnan(report.by_category["letters"].overall_pass_rate)


def test_no_format_has_a_pass_rate_and_each_shows_the_crash(report):
    page = re.sub(r"<(style|script).*?</\1>", "", report.render("html"), flags=re.DOTALL)
    prose = [report.render("text"), report.render("markdown"), report.render("junit"), report._repr_html_()]
    for text in (*prose, page):
        assert "2 of 3 cases answered, 1 failed (1 error), with no verdict" in text
        assert not re.search(r"passed|pass rate|\bnan\b|pass@", text, re.IGNORECASE)
    assert all("no such order" in text for text in prose)

    data = json.loads(report.render("json"))
    for figures in (data, data["by_category"]["letters"]):
        assert [figures[name] for name in ("passed", "overall_pass_rate", "avg_correctness")] == [None] * 3
    assert [result["passed"] for result in data["case_results"][::2]] == [None, None, False]
    tests = ElementTree.fromstring(report.render("junit")).iter("testcase")
    assert [[part.tag for part in test] for test in tests] == [["skipped"], ["skipped"], ["error"]]


def test_it_is_no_baseline_and_has_no_gate(report):
    scored = EvalHarness(agent).run_suite(CASES)
    for use in (
        lambda: report.save_baseline("baseline.json"),
        lambda: compare(scored, report),
        lambda: EvalHarness(agent).run_suite(CASES, baseline=report),
        lambda: EvalHarness(agent, collect=True).run_suite(CASES, baseline=scored),
        lambda: EvalHarness(agent, collect=True, min_pass_rate=0).run_suite(CASES),
    ):
        with pytest.raises(ProctorError, match="no verdict"):
            use()


def test_a_rescore_gives_the_verdicts_of_a_live_run(report):
    cases = [TestCase("a", "a", "A"), *CASES[1:]]
    scored, live = rescore("run", cases=cases), EvalHarness(agent, repeats=2).run_suite(cases)
    assert [each.status for each in scored.case_results] == [each.status for each in live.case_results]
    assert (scored.has_verdict, scored.passed, scored.collected) == (True, 1, 0)


def test_fail_fast_does_not_stop_at_an_answer():
    report = EvalHarness(agent, collect=True, fail_fast=True).run_suite(CASES[:2])
    assert (report.collected, report.exit_code) == (2, 0)


def test_the_flag_sets_a_suites_gate_aside():
    write("agent.py", "agent = str.upper")
    write("suite.yaml", "agent: agent.py:agent\nbaseline: latest\nmin_pass_rate: 1\ncases: [{input: a}]")
    done = proctor("run", "suite.yaml", "--collect")
    assert done.returncode == 0, done.stderr
    assert "No scorer or gate was applied" in done.stdout
