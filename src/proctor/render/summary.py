"""What every format says about a whole run. All text that leaves here is safe to print."""

import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..model.report import Report, ScoreSummary, Summary
from ..model.result import NOTHING, Spend
from . import figures, metrics
from .cases import mean_score
from .figures import count, one_line, percent

RunStatus = Literal["passed", "failed", "inconclusive", "partial", "collected"]


def run_status(report: Report) -> RunStatus:
    if report.partial:
        return "partial"
    if not report.has_verdict:
        return "collected"
    if report.exit_code == 3:
        return "inconclusive"
    return "failed" if report.exit_code or report.gate_failures else "passed"


def headline(report: Report) -> str:
    parts = [count(report.errors, "error")] if report.errors else []
    parts += [f"{report.flaky:,} flaky"] if report.flaky else []
    failed = f", {report.failed:,} failed" if report.failed else ""
    detail = f" ({', '.join(parts)})" if parts else ""
    if report.run.left_out is not None:
        detail += f"; --failed left out {count(report.run.left_out, 'other case')}"
    cases = count(report.total_cases, "case")
    if not report.has_verdict:
        return f"{report.collected:,} of {cases} answered{failed}{detail}, with no verdict"
    return f"{report.passed:,} of {cases} passed{failed}{detail}"


def failure_reasons(report: Report) -> list[str]:
    """Why the run is not a pass."""
    stopped = [f"Stopped: {report.stopped}"] if report.stopped else []
    return [figures.visible(text) for text in (*report.gate_failures, *stopped)]


def resume_command(report: Report) -> str | None:
    return f"proctor resume {shlex.quote(one_line(report.path, 4096))}" if report.partial and report.path else None


def interval(summary: Summary) -> str:
    return " to ".join(map(percent, summary.pass_rate_interval))


def agent_spend(summary: Summary) -> Spend:
    return Spend(
        tokens=summary.total_tokens,
        cost_usd=summary.total_cost_usd,
        uncounted_calls=summary.uncounted_calls,
        unpriced_calls=summary.unpriced_calls,
        estimated_calls=summary.estimated_calls,
    )


def steps(summary: Summary) -> str:
    return f"{summary.avg_steps:.1f}" if summary.steps_known else "unknown"


def totals(report: Report) -> dict[str, list[str]]:
    """Labelled rows of phrases. A row with nothing to say is left out."""
    if not report.total_cases:
        return {}
    rows = {
        "Pass rate": [percent(report.overall_pass_rate), f"95% interval {interval(report)}"],
        "Any of k": _by_k("pass@", report.pass_at_k),
        "All of k": _by_k("pass^", report.pass_hat_k),
        "Correctness": [figures.score(report.avg_correctness)],
        "Scores": [_score_text(name, score, report) for name, score in report.scores.items()],
        "Metrics": metrics.phrases(report),
        "Steps": list(_steps(report)),
        "Tokens": [figures.tokens(agent_spend(report))],
        "Agent cost": list(_cost(report)),
        "Judge": _helper(report.judge_spend),
        "Simulated user": _helper(report.user_spend),
        "This run spent": list(_spent(report)),
        "Latency": list(_latency(report)),
        "Tried again": list(_tried_again(report)),
    }
    if not report.has_verdict:
        del rows["Pass rate"], rows["Correctness"]
    return {label: phrases for label, phrases in rows.items() if phrases}


def _score_text(name: str, score: ScoreSummary, report: Report) -> str:
    text = f"{one_line(name)} {_mean_score(score, report)}"
    return f"{text} (report only)" if name in report.run.settings.get("report_only", ()) else text


def _mean_score(score: ScoreSummary, report: Report) -> str:
    """A mean must not hide the attempts that crashed. One that simply did not apply to some says less."""
    if score.mean is None or score.errors or report.errors or score.scored == report.attempts:
        return mean_score(score.mean, score.scored, report.attempts)
    return f"{figures.score(score.mean)} (on {score.scored:,} of {report.attempts:,})"


def _by_k(prefix: str, rates: dict[int, float]) -> list[str]:
    last = max(rates, default=1)
    return [f"{prefix}{k} {percent(rate)}" for k, rate in rates.items() if last > 1 and (k <= 5 or k in (10, last))]


def _steps(report: Report) -> Iterator[str]:
    yield f"{steps(report)} on average" if report.steps_known else "unknown"
    if report.avg_efficiency is not None:
        yield f"efficiency {figures.score(report.avg_efficiency)}"


def _cost(report: Report) -> Iterator[str]:
    yield figures.cost(agent_spend(report))
    if report.cost_per_passed_case_usd:
        yield f"{figures.dollars(report.cost_per_passed_case_usd)} per passed case"
    if report.unpriced_calls and report.total_cost_usd:
        yield f"{count(report.unpriced_calls, 'call')} unpriced"


def _helper(spend: Spend) -> list[str]:
    return [] if spend == NOTHING else [f"cost {figures.cost(spend)}", f"tokens {figures.tokens(spend)}"]


def _spent(report: Report) -> Iterator[str]:
    """Only when it is not simply what the agent costs."""
    everyone = agent_spend(report) + report.judge_spend + report.user_spend
    replayed = report.replayed_calls + everyone.replayed_calls
    if replayed or abs(report.spent_usd - report.total_cost_usd) > 1e-12:
        paid_for = NOTHING if report.run.settings.get("replay") else everyone  # A replay calls no provider.
        unpriced, estimated = paid_for.unpriced_calls, paid_for.estimated_calls
        yield figures.cost(Spend(cost_usd=report.spent_usd, unpriced_calls=unpriced, estimated_calls=estimated))
    if replayed:
        yield f"{count(replayed, 'call')} replayed"


def _latency(report: Report) -> Iterator[str]:
    for name in ("p50", "p95", "max"):
        if name in report.latency_ms:
            yield f"{name} {figures.duration(report.latency_ms[name])}"
    if report.replayed_calls:
        yield "replayed attempts left out" if report.latency_ms else "not measured, since calls were replayed"


def _tried_again(report: Report) -> Iterator[str]:
    if report.retries:
        yield f"{count(report.retries, 'retry', 'retries')} after provider errors"
    if report.reruns:
        yield f"{count(report.reruns, 'rerun')} after another case hung or crashed"


class CategoryRow(NamedTuple):
    name: str
    tally: str
    rate: str
    interval: str
    steps: str
    cost: str
    share: float
    """The pass rate as a number."""


def categories(report: Report, limit: int) -> list[CategoryRow]:
    """In the order of the cases or, if some must be left out, the worst first. Empty if there are no rates."""
    if not report.has_verdict:
        return []
    named = [] if list(report.by_category) == ["default"] else list(report.by_category.items())
    if len(named) > limit:
        named.sort(key=lambda item: item[1].overall_pass_rate)
    return [
        CategoryRow(
            one_line(name),
            f"{category.passed:,}/{category.total_cases:,}",
            percent(category.overall_pass_rate),
            interval(category),
            steps(category),
            figures.cost(agent_spend(category)),
            category.overall_pass_rate,
        )
        for name, category in named[:limit]
    ]
