"""Seeded runs of the real harness on 50 cases that each pass by chance, against a baseline of 5 repeats."""

import json
import random
from collections import Counter

from proctor import EvalHarness, TestCase

CASES = [TestCase(number, number, True) for number in range(50)]


def simulate(before, after, runs=300):
    """Given each case's pass rate: the share of runs with each outcome, and the attempts as a multiple of one pass."""
    chance, outcomes, attempts = random.Random(2), Counter(), 0
    for _ in range(runs):
        base = EvalHarness(lambda number: chance.random() < before[number], repeats=5).run_suite(CASES)
        report = EvalHarness(lambda number: chance.random() < after[number]).run_suite(CASES, baseline=base)
        outcomes.update([report.comparison.verdict, "gate passed" if report.exit_code == 0 else "gate failed"])
        attempts += len(CASES) + len(report.confirmations)
    shares = {name: outcomes[name] / runs for name in ("regressed", "improved", "gate passed")}
    return shares, attempts / runs / len(CASES)


def tau_bench_rates(path):
    records = json.loads(path.read_text(encoding="utf-8"))
    return [sum(record["reward"] for record in records if record["task_id"] == task) / 4 for task in range(50)]
