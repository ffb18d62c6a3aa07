import re

import pytest
from render.records import HOSTILE, Counting, regression, report, result, saturated, trace

from proctor.model.comparison import Flip
from proctor.model.report import RunInfo, ScoreSummary
from proctor.model.result import Score, Spend
from proctor.render.text import comparison_text, report_text


def row(label, **fields):
    match = re.search(rf"^  {label}  +(.*)$", report_text(report([result("a")], **fields)), re.MULTILINE)
    return match and match[1]


def test_a_small_suite():
    scores = {"trajectory": Score(1.0, True), "keyword": Score(1.0, True)}
    results = [
        result("greeting", scores=scores, category="chat"),
        result("eta", False, trace=trace(), category="orders"),
    ]
    run = report(results, pass_rate_interval=(0.095, 0.905), gate_failures=["Every case must pass."], path="runs/1")
    assert report_text(run).splitlines() == [
        "greeting  PASS  trajectory 1.00  keyword 1.00",
        "eta       FAIL  exact 0.00",
        "",
        "Failures",
        "  eta  FAIL",
        "    - exact: wrong answer to eta",
        "    tools   get_order(order_id=881)",
        "    answer  'hello'",
        "",
        "Categories",
        "  chat    1/1   100%  2.0 steps  cost $0.002",
        "  orders  0/1     0%  2.0 steps  cost $0.002",
        "",
        "Totals",
        "  Pass rate    50%, 95% interval 9.5% to 90.5%",
        "  Correctness  0.50",
        "  Steps        2.0 on average",
        "  Tokens       200",
        "  Agent cost   $0.004",
        "  Latency      p50 100 ms, p95 180 ms, max 2.50 s",
        "",
        "FAILED  1 of 2 cases passed, 1 failed",
        "  Every case must pass.",
    ]


def test_repeats_share_a_line():
    results = [result("coin", repeat < 3, repeat=repeat) for repeat in range(5)]
    text = report_text(report(results, run=RunInfo(repeats=5)))
    assert text.startswith("coin  FLAKY  3/5  exact 0.60\n")
    assert "wrong answer to coin (2 of 5 attempts)" in text


def test_a_large_suite_that_passed_is_not_read():
    run = report([result(f"case-{number}") for number in range(51)])
    run.case_results = Counting(run.case_results)
    assert "case-" not in report_text(run)
    assert run.case_results.reads == 0


def test_a_large_suite_shows_its_first_failures_and_counts_the_rest():
    run = report([result(f"case-{number}", number % 2 == 0) for number in range(200)])
    run.case_results = Counting(run.case_results)
    text = report_text(run)
    assert re.findall(r"case-(\d+)  (?:PASS|FAIL)", text) == [str(number) for number in range(1, 40, 2)]
    assert "and 80 more failed cases" in text
    assert run.case_results.reads < 45


def test_a_case_that_broke_is_explained_before_known_failures():
    run = report([result(f"case-{number}", False) for number in range(200)], comparison=regression("case-199"))
    assert "Failures\n  case-199  FAIL" in report_text(run)


@pytest.mark.parametrize(
    ("label", "fields", "expected"),
    [
        ("Scores", {"attempts": 4, "scores": {"judge": ScoreSummary(0.9, 1, 3)}}, "judge 0.90 (1 of 4 scored)"),
        ("Scores", {"attempts": 4, "scores": {"judge": ScoreSummary(None, 0, 4)}}, "judge none (0 of 4 scored)"),
        ("Any of k", {"pass_at_k": {1: 0.42, 2: 0.567}}, "pass@1 42%, pass@2 56.7%"),
        ("All of k", {"pass_hat_k": {1: 0.42, 2: 0.273}}, "pass^1 42%, pass^2 27.3%"),
        ("All of k", {"pass_hat_k": {1: 0.42}}, None),
        ("Steps", {"steps_known": False}, "unknown"),
        ("Tokens", {"total_tokens": 0, "uncounted_calls": 1}, "unknown"),
        ("Agent cost", {"total_cost_usd": 0, "unpriced_calls": 1}, "unknown"),
        ("Agent cost", {"unpriced_calls": 2}, "at least $0.002, 2 calls unpriced"),
        ("Agent cost", {"estimated_calls": 1}, "$0.002 (estimate)"),
        ("Judge", {"judge_spend": Spend(50, 0.5)}, "cost $0.50, tokens 50"),
        ("Simulated user", {"user_spend": Spend(50, unpriced_calls=1)}, "cost unknown, tokens 50"),
        ("This run spent", {"replayed_calls": 4, "spent_usd": 0.0}, "$0, 4 calls replayed"),
        ("Latency", {"replayed_calls": 4, "latency_ms": {}}, "not measured, since calls were replayed"),
        ("Tried again", {"retries": 2}, "2 retries after provider errors"),
        ("Tried again", {"reruns": 1}, "1 rerun after another case hung or crashed"),
    ],
)
def test_totals(label, fields, expected):
    assert row(label, **fields) == expected


def test_a_partial_run_ends_with_the_command_to_go_on():
    run = report(
        [result("a")], missing_attempts=9, gate_failures=["9 are missing."], stopped="Ctrl-C", path="my runs/1"
    )
    assert report_text(run).endswith(
        "PARTIAL  1 of 1 case passed\n  9 are missing.\n  Stopped: Ctrl-C\n  To go on: proctor resume 'my runs/1'"
    )


def test_a_comparison_shows_where_the_traces_part():
    text = comparison_text(regression("refund", fixed=["eta"]))
    assert text.startswith("Against the baseline: REGRESSED\n  One case broke.")
    assert re.search(r"Pass rate +100% -> 50% +-50 pts +\(-90 pts to -10 pts\) +p=0.030", text)
    assert "Fixed (1)  eta" in text
    assert text.endswith("part at step 2:\n    before  check_policy()\n    now     refund(881)")


def test_an_unconfirmed_flip_says_so():
    text = comparison_text(regression("a", flips=[Flip("a", 1, 1, 6, ["x"], [], 0)]))
    assert "not confirmed, which takes 6 in a row" in text
    assert "now     (ended)" in text


def test_a_case_that_only_fell_gives_both_counts():
    flip = Flip("a", 5, 16, 16, ["x"], ["y"], 0, base_failures=1, passes=4)
    text = comparison_text(regression("a", flips=[flip]))
    assert "passed 4 of 5 times in the baseline, then failed 16 of 20 times: confirmed" in text


def test_colour_adds_only_our_own_codes():
    coloured = report_text(saturated(HOSTILE), color=True)
    assert "\x1b[1;31m" in coloured
    assert re.sub("\x1b\\[[0-9;]+m", "", coloured) == report_text(saturated(HOSTILE))


@pytest.mark.parametrize("width", [40, 60, 80])
def test_wrapping_fits_the_width_and_loses_nothing(width):
    scores = {f"scorer_{number}": Score(0.0, False, "a long reason " * 20) for number in range(8)}
    run = report([result("a", False, scores=scores, trace=trace(), category="x")], comparison=regression("a"))
    wrapped = report_text(run, width=width)
    assert max(map(len, wrapped.splitlines())) <= width
    assert wrapped.split() == report_text(run).split()


def test_wide_characters_line_up():
    assert report_text(report([result("北京"), result("paris")])).startswith("北京   PASS  exact 1.00\nparis  PASS")
