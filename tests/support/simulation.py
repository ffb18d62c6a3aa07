"""Seeded runs of the real harness, on cases that each pass by chance."""

import json
import random
import tempfile
from collections import Counter
from typing import NamedTuple

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel


class Shares(NamedTuple):
    failed: float
    """The share of runs with any exit code but 0."""
    improved: float
    attempts: float
    """For each case, confirmations included."""


def simulate(draw_rates, change=None, *, base_repeats, repeats=1, runs):
    """`draw_rates(chance)` gives each case's pass rate. `change(chance, rates, baseline)` gives the new agent's."""
    chance = random.Random(2)
    totals = Counter()
    for _ in range(runs):
        rates = draw_rates(chance)
        cases = [TestCase(number, number, True) for number in range(len(rates))]
        base = _harness(chance, rates, base_repeats).run_suite(cases)
        if change:
            rates = change(chance, rates, base)
        report = _harness(chance, rates, repeats).run_suite(cases, baseline=base)
        totals["failed"] += report.exit_code != 0
        totals["improved"] += report.comparison.verdict == "improved"
        totals["attempts"] += repeats + len(report.confirmations) / len(cases)
    return Shares(*(totals[name] / runs for name in Shares._fields))


def simulate_replay(rate, *, records_with_baseline, runs):
    """An unchanged agent on 50 cases and a baseline of 5, recorded and then replayed. Gives each exit code's share."""
    chance = random.Random(2)
    cases = [TestCase(number, str(number), "yes") for number in range(50)]

    def reply(question):
        return "yes" if chance.random() < rate else "no"

    model = ScriptedChatModel(reply)
    codes = Counter()
    for _ in range(runs):
        base = EvalHarness(reply, timeout=None, repeats=5).run_suite(cases)
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/calls.db"
            EvalHarness(model, record=path).run_suite(cases, baseline=base if records_with_baseline else None)
            codes[EvalHarness(model, replay=path).run_suite(cases, baseline=base).exit_code] += 1
    return {code: codes[code] / runs for code in (0, 1, 3)}


def _harness(chance, rates, repeats):
    return EvalHarness(lambda number: chance.random() < rates[number], timeout=None, repeats=repeats)


def all_at(rate, size):
    return lambda chance: [rate] * size


def beta(size):
    return lambda chance: [chance.betavariate(0.5, 0.7) for _ in range(size)]


def mostly_solid(size):
    """One case in ten has any rate, and the others always pass."""
    return lambda chance: [chance.random() if number % 10 == 0 else 1.0 for number in range(size)]


def tau_bench(path, size):
    """GPT-4o's rates on the 50 airline tasks, over and over."""
    records = json.loads(path.read_text(encoding="utf-8"))
    rates = [sum(record["reward"] for record in records if record["task_id"] == task) / 4 for task in range(50)]
    return lambda chance: [rates[number % 50] for number in range(size)]


def falling(count, rate):
    """This many cases fall to `rate`. They are drawn from those that passed the whole baseline."""

    def change(chance, rates, baseline):
        failed = {int(result.case_id) for result in baseline.case_results if not result.passed}
        passed = [number for number in range(len(rates)) if number not in failed]
        fallen = set(chance.sample(passed, count))
        return [rate if number in fallen else before for number, before in enumerate(rates)]

    return change
