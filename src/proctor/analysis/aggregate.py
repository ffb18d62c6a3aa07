"""Adds up results in one pass, so that they need not all be in memory."""

import math
from array import array
from collections import Counter
from collections.abc import Callable
from typing import Any

from ..model.report import ScoreSummary
from ..model.result import ERROR_STATUSES, NOTHING, UNSEEN, CaseResult, Spend
from . import stats

_LARGEST_K = 100


class Totals:
    """Running totals for a set of cases."""

    def __init__(self) -> None:
        self._outcomes: Counter[tuple[int, int, bool]] = Counter()
        """How many cases had so many attempts, so many passes, and any error."""
        self._columns = [array("d") for _ in range(4)]
        self._correctness, self._steps, self._efficiency, self._latency = self._columns
        self._scores: dict[str, array[float]] = {}
        self._scorer_errors: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        """Of collected cases, retries and reruns."""
        self._spend = self._judge_spend = self._user_spend = NOTHING
        self.paid_usd = 0.0
        self._unseen = 0
        """Attempts with no call in their trace. Counting them is quicker than adding up their `Spend`."""
        self._steps_known = False

    def add(self, attempts: list[CaseResult]) -> None:
        passes, has_error = 0, False
        for result in attempts:
            passes += result.passed
            has_error = has_error or result.status in ERROR_STATUSES
            self._correctness.append(result.correctness_score)
            self._steps.append(result.steps_taken)
            if result.efficiency_score is not None:
                self._efficiency.append(result.efficiency_score)
            if result.is_timed and not result.spend.replayed_calls:
                self._latency.append(result.latency_ms)
            self._steps_known = self._steps_known or result.steps_known
            self._add_scores(result)
            self._add_spend(result)
        self._outcomes[len(attempts), passes, has_error] += 1
        if not passes and not any(result.has_failed for result in attempts):
            self._counts["collected"] += 1

    def _add_scores(self, result: CaseResult) -> None:
        for name, score in result.scores.items():
            if score.passed is None and score.value is None:
                continue
            if name not in self._scores:
                self._scores[name] = array("d")
            if score.value is None:
                self._scorer_errors[name] += 1
            else:
                self._scores[name].append(score.value)

    def _add_spend(self, result: CaseResult) -> None:
        if result.spend is UNSEEN and result.judge_spend is result.user_spend is result.fixture_spend is NOTHING:
            self._unseen += 1
        else:
            self._spend += result.spend
            self._judge_spend += result.judge_spend
            self._user_spend += result.user_spend
            self.paid_usd += result.paid_usd
        if result.retries or result.reruns:
            self._counts.update(retries=result.retries, reruns=result.reruns)

    def merge(self, other: "Totals") -> None:
        self._outcomes.update(other._outcomes)
        self._scorer_errors.update(other._scorer_errors)
        self._counts.update(other._counts)
        for mine, theirs in zip(self._columns, other._columns, strict=True):
            mine.extend(theirs)
        for name, values in other._scores.items():
            self._scores.setdefault(name, array("d")).extend(values)
        self._spend += other._spend
        self._judge_spend += other._judge_spend
        self._user_spend += other._user_spend
        self.paid_usd += other.paid_usd
        self._unseen += other._unseen
        self._steps_known |= other._steps_known

    def figures(self) -> dict[str, Any]:
        """The fields of a Summary."""
        outcomes = self._outcomes.items()
        cases = self._outcomes.total()
        passed = sum(count for (attempts, passes, _), count in outcomes if passes == attempts)
        passes = sum(count * passes for (_, passes, _), count in outcomes)
        rate = self._mean_over_cases(stats.pass_hat_k, 1)
        repeats = min((attempts for attempts, _, _ in self._outcomes), default=0)
        ks = range(1, min(repeats, _LARGEST_K) + 1) if repeats > 1 else ()
        spend = self._spend + Spend(uncounted_calls=self._unseen, unpriced_calls=self._unseen)
        return {
            "total_cases": cases,
            "passed": passed,
            "failed": cases - passed - self._counts["collected"],
            "collected": self._counts["collected"],
            "overall_pass_rate": rate,
            "avg_correctness": _mean(self._correctness) or 0.0,
            "avg_steps": _mean(self._steps) or 0.0,
            "total_tokens": spend.tokens,
            "total_cost_usd": spend.cost_usd,
            "attempts": len(self._steps),
            "errors": sum(count for (_, _, has_error), count in outcomes if has_error),
            "flaky": sum(count for (attempts, passes, _), count in outcomes if 0 < passes < attempts),
            "pass_rate_interval": stats.wilson(rate, cases),
            "pass_at_k": {k: self._mean_over_cases(stats.pass_at_k, k) for k in ks},
            "pass_hat_k": {k: self._mean_over_cases(stats.pass_hat_k, k) for k in ks},
            "avg_efficiency": _mean(self._efficiency),
            "scores": {
                name: ScoreSummary(_mean(values), len(values), self._scorer_errors[name])
                for name, values in self._scores.items()
            },
            "latency_ms": _latencies(sorted(self._latency)),
            "steps_known": self._steps_known,
            "uncounted_calls": spend.uncounted_calls,
            "unpriced_calls": spend.unpriced_calls,
            "estimated_calls": spend.estimated_calls,
            "replayed_calls": spend.replayed_calls,
            "cost_per_passed_case_usd": spend.cost_usd / passes if passes and not spend.unpriced_calls else None,
            "judge_spend": self._judge_spend,
            "user_spend": self._user_spend,
            "retries": self._counts["retries"],
            "reruns": self._counts["reruns"],
        }

    def _mean_over_cases(self, chance: Callable[[int, int, int], float], k: int) -> float:
        terms = (count * chance(attempts, passes, k) for (attempts, passes, _), count in self._outcomes.items())
        return math.fsum(terms) / (self._outcomes.total() or 1)


def _mean(values: "array[float]") -> float | None:
    return math.fsum(values) / len(values) if values else None


def _latencies(ordered: list[float]) -> dict[str, float]:
    if not ordered:
        return {}
    percentiles = {f"p{rank}": stats.percentile(ordered, rank / 100) for rank in (50, 90, 95, 99)}
    return {"mean": math.fsum(ordered) / len(ordered), **percentiles, "max": ordered[-1]}
