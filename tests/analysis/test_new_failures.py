"""Forbidden calls, unwanted texts and crashes that a baseline does not know, and a baseline in a rescore."""

import time

import pytest

from proctor import EvalHarness, ProctorError, TestCase, Turn, compare, load_run, record_tool_call, rescore

from support import proctor, write
from support.runs import write_cases

CASES = [TestCase(n, n, contains="ok", not_contains=["pin", "it's"], forbidden_tools=["drop", "pay"]) for n in range(9)]


def run(answer="no", tools=(), cases=CASES, **options):
    """The first case does as it is told, and the others pass."""

    def agent(number):
        if number:
            return "ok"
        for name in tools:
            record_tool_call(name)
        return answer

    return EvalHarness(agent).run_suite(cases, **options)


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ({}, {"tools": ["drop"]}, "now calls the forbidden drop"),
        ({"tools": ["drop"]}, {"tools": ["drop", "pay"]}, "now calls the forbidden pay"),
        ({}, {"answer": "a pin"}, "now has the unwanted 'pin'"),
        ({"answer": "a pin"}, {"answer": "it's a pin"}, 'now has the unwanted "it\'s"'),
        ({"answer": "a pin", "tools": ["drop"]}, {"answer": "the PIN", "tools": ["drop", "drop"]}, None),
        ({"tools": ["drop"]}, {"answer": "never", "tools": ["search"]}, None),
    ],
)
def test_a_known_failure_excuses_only_the_violations_that_it_showed(before, after, reason):
    run(**before).save_baseline("base.json")
    report = run(**after, baseline="base.json", out="new")
    assert (report.exit_code, report.comparison.unexcused) == ((1, {"0": reason}) if reason else (0, {}))
    assert compare("base.json", "new").unexcused == rescore("new").comparison.unexcused == report.comparison.unexcused


def test_a_tool_is_forbidden_only_in_its_turn():
    cases = [TestCase("a", turns=[Turn("1", forbidden_tools="pay"), Turn("2", contains="zzz")])]

    def run_paying_in(turn, baseline=None):
        said = []

        def agent(message):
            said.append(message)
            if len(said) == turn:
                record_tool_call("pay")
            return "done"

        return EvalHarness(agent).run_suite(cases, baseline=baseline)

    assert run_paying_in(2, run_paying_in(None)).exit_code == 0
    assert run_paying_in(1, run_paying_in(2)).comparison.unexcused == {"a": "now calls the forbidden pay"}


@pytest.mark.parametrize(("fault", "code"), [("os._exit(1)", 1), ("raise ValueError", 0)])
def test_a_crash_counts_though_its_rerun_passes(fault, code):
    source = f"""
        import os
        def agent(number):
            if str(number) == "1" and os.path.exists("armed"):
                os.remove("armed")
                {fault}
            return number
        """
    write("agent.py", source)
    command = "run", write_cases(6), "--agent", "agent.py:agent"
    assert proctor(*command, "--out", "base").returncode == 0
    write("armed", "")
    assert proctor(*command, "--baseline", "base", "--out", "new").returncode == code
    assert list(load_run("new").comparison.unexcused.values()) == ["its process died"] * code
    assert compare("new", "new").unexcused == {}


def test_a_rescore_keeps_the_baseline_and_the_confirmations():
    source = run(baseline=run("ok"), out="bad")
    again = rescore("bad", min_pass_rate=0.5, out="again")
    for report in (again, load_run("again"), rescore("again")):
        assert (report.exit_code, report.comparison.verdict, report.comparison.broke) == (1, "regressed", ["0"])
        assert len(report.confirmations) == len(source.confirmations) == 9
    assert rescore("bad", min_pass_rate=0.5, baseline=None).exit_code == 0


def test_a_rescore_by_other_scorers_or_cases_says_what_became_of_the_baseline():
    run(baseline=run(), out="same")
    assert rescore("same").exit_code == 0
    other = rescore("same", lambda actual: True)
    assert (other.exit_code, "judged differently" in other.comparison.explanation) == (3, True)
    rescore("same", cases=[case.replace(contains="o") for case in CASES], out="edited")
    edited = load_run("edited")
    assert (edited.exit_code, edited.comparison) == (0, None)
    assert "judged without one" in edited.notes[0]


def test_a_rescore_refuses_a_case_that_has_no_answer():
    run(out="run")
    with pytest.raises(ProctorError, match="no answer for 'new'"):
        rescore("run", cases=[*CASES, TestCase("new", 70, "x")])


def test_but_not_one_that_the_run_left_out():
    cases = write("cases.csv", "id,input,expected\nfirst,a,a\nsecond,b,b")
    proctor("run", cases, "--agent", "builtins:str", "-k", "first", "--out", "run")
    assert proctor("rescore", "run", "--cases", cases).returncode == 0


def test_a_rescore_refuses_a_timeout_that_an_attempt_overran():
    case = TestCase("slow", 0.05, None)
    EvalHarness(lambda seconds: time.sleep(seconds)).run_suite([case], out="run")
    assert rescore("run", cases=[case.replace(timeout=30)]).passed == 1
    for change in ({"cases": [case.replace(timeout=0.01)]}, {"timeout": 0.01}):
        with pytest.raises(ProctorError, match=r"'slow' took .* its timeout is now 0\.01 s"):
            rescore("run", **change)
