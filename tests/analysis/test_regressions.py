import json
from pathlib import Path

import pytest

from proctor import AgentOutput, EvalHarness, ProctorError, TestCase, compare, load_run
from proctor.testing import tool_call

from support import proctor, public_data, write
from support.agents import agent_of
from support.runs import run_json, write_cases
from support.simulation import all_at, falling, simulate, tau_bench

CASES = [TestCase(n, n, True, category="even" if n % 2 == 0 else "odd") for n in range(50)]


def run(failing=(), cases=CASES, baseline=None, tokens=100, **settings):
    def agent(number):
        return AgentOutput(number not in failing, steps=1, tokens=tokens)

    return EvalHarness(agent, **settings).run_suite(cases, baseline=baseline)


@pytest.mark.parametrize("base_repeats", [1, 5])
def test_an_unchanged_agent_rarely_fails_the_gate(base_repeats):
    rates = tau_bench(public_data("tau-bench/gpt-4o-airline.json"), 50)
    shares = simulate(rates, base_repeats=base_repeats, runs=100)
    assert shares.failed <= 0.05
    assert shares.improved <= 0.05
    assert shares.attempts <= 1.5


def test_three_broken_cases_are_caught_cheaply():
    shares = simulate(all_at(0.95, 50), falling(3, 0), base_repeats=5, runs=40)
    assert shares.failed >= 0.95
    assert shares.attempts <= 1.5


@pytest.mark.parametrize("repeats", [1, 20])
def test_cases_that_now_seldom_pass_are_caught_at_any_number_of_repeats(repeats):
    assert simulate(all_at(1, 50), falling(5, 0.2), base_repeats=5, repeats=repeats, runs=20).failed >= 0.95


def test_one_broken_case_of_a_deterministic_agent_fails_the_gate():
    report = run({1, 7}, baseline=run({1}))
    assert (report.comparison.verdict, report.comparison.broke, report.exit_code) == ("regressed", ["7"], 1)
    assert {result.case_id for result in report.confirmations} == {"7"}
    assert (len(report.case_results), report.total_tokens, report.overall_pass_rate) == (50, 5000, 0.96)
    assert report.spent_usd == pytest.approx(69 * 0.002)


def test_known_failures_and_noise_do_not_block():
    answers = iter([False, False, True])
    base = run({1})
    report = EvalHarness(lambda n: next(answers) if n == 7 else n != 1).run_suite(CASES, baseline=base)
    assert (report.comparison.verdict, report.comparison.flaky, report.exit_code) == ("unchanged", ["7"], 0)
    assert compare(base, report).verdict == "unchanged"


def test_the_other_gates_still_apply():
    base = run({1})
    assert "must_pass" in run({1}, [case.replace(must_pass=True) for case in CASES], base).gate_failures[0]
    assert "below 99.0%" in run({1}, baseline=base, min_pass_rate=0.99).gate_failures[0]
    assert run({1}, baseline=base, tokens=120, max_cost_growth=0.2).exit_code == 0
    assert "grew" in run({1}, baseline=base, tokens=121, max_cost_growth=0.2).gate_failures[0]
    assert (
        "cannot be verified"
        in EvalHarness(bool, max_cost_growth=1).run_suite(CASES[1:], baseline=base).gate_failures[0]
    )


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ({1}, {1}, "unchanged"),
        ({1}, (), "unchanged"),
        ((), {1, 2, 3}, "inconclusive"),
        ({1}, {2}, "inconclusive"),
        ((), range(6), "regressed"),
        (range(6), (), "improved"),
    ],
)
def test_verdicts_without_another_run(before, after, verdict):
    comparison = compare(run(before), run(after))
    assert comparison.verdict == verdict
    heading = "no clear change" if verdict == "unchanged" and before != after else verdict
    assert str(comparison).startswith(f"Against the baseline: {heading.upper()}")
    assert ("--baseline" in comparison.explanation) == (verdict == "inconclusive")


def test_what_a_comparison_lists():
    changed = [CASES[0].replace(input_data=60), *CASES[1:49], TestCase("new", 70, True)]
    comparison = compare(run({1}), run({2}, changed, tokens=150))
    lists = [comparison.broke, comparison.fixed, comparison.edited, comparison.added, comparison.removed]
    assert lists == [["2"], ["1"], ["0"], ["new"], ["49"]]
    assert list(comparison.changes) == ["pass_rate", "score:exact", "steps", "tokens", "cost_usd", "latency_ms"]
    tokens = comparison.changes["tokens"]
    assert (tokens.difference, tokens.interval, tokens.cases) == (50, (50, 50), 48)
    assert tokens.p_value < 1e-9
    assert comparison.by_category["even"]["pass_rate"].difference == pytest.approx(-1 / 24)


def test_it_shows_where_the_traces_part():
    case = TestCase("a", "x").expect_tool_call("lookup", {"order_id": 1})
    base, new = (EvalHarness(agent_of(tool_call("lookup", order_id=n), "done")).run_suite([case]) for n in (1, 2))
    (flip,) = compare(base, new).flips
    assert (flip.base_outline[flip.parts_at], flip.new_outline[flip.parts_at]) == (
        "lookup(order_id=1)",
        "lookup(order_id=2)",
    )


def test_runs_with_nothing_in_common_are_refused_before_the_agent_runs():
    asked = []
    with pytest.raises(ProctorError, match="no case in common"):
        EvalHarness(asked.append).run_suite([TestCase("other", 1, 1)], baseline=run())
    with pytest.raises(ProctorError, match="has been edited"):
        compare(run(), run(cases=[CASES[0].replace(max_steps=5)]))
    with pytest.raises(ProctorError, match="partial"):
        compare(run(), run({0}, fail_fast=True))
    assert not asked


def test_a_saved_baseline_changes_only_where_a_case_did():
    run(repeats=2).save_baseline("one.json")
    run({7}, CASES[::-1], repeats=2).save_baseline("two.json")
    one, two = (Path(name).read_text().splitlines() for name in ("one.json", "two.json"))
    assert [json.loads(line.rstrip(","))["id"] for line, other in zip(one, two, strict=True) if line != other] == ["7"]
    assert compare("one.json", "two.json").broke == ["7"]


def test_compare_fails_as_the_run_does_on_what_the_baseline_does_not_excuse():
    harness, cases = EvalHarness(str.upper), [TestCase("old", "a", "A"), TestCase("new", "b", "wrong")]
    harness.run_suite(cases[:1], out="base")
    report = harness.run_suite(cases, out="next", baseline="base")
    done = proctor("compare", "base", "next")
    assert (report.exit_code, done.returncode) == (1, 1)
    assert "(new or edited): new." in done.stdout


def test_the_whole_round_on_the_command_line():
    write("agent.py", "def agent(n):\n    return max(n, 1)\ndef worse(n):\n    return max(n, 2)")
    write_cases(8)
    assert run_json("--repeats", 5, "--out", "base")[0] == 1
    assert proctor("baseline", "base").returncode == 0
    assert run_json("--baseline", "baseline.json")[0] == 0

    run_json("--out", "unsettled", agent="agent.py:worse")
    done = proctor("compare", "base", "unsettled", "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (3, "inconclusive")

    code, report = run_json("--baseline", "base", agent="agent.py:worse")
    assert (code, report["comparison"]["verdict"], report["comparison"]["broke"]) == (1, "regressed", ["c1"])
    assert load_run("latest").comparison.verdict == "regressed"
    assert proctor("compare", "baseline.json", "latest").returncode == 1
