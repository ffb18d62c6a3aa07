"""Boils a run down to one record per case, which is all that a comparison reads."""

from collections.abc import Iterable, Sequence

from .._util.values import shorten, show, show_call
from ..model.case import TestCase
from ..model.comparison import Baseline, CaseRecord
from ..model.result import CaseResult, group_by_case
from ..model.trace import ModelCall, ToolCall


def snapshot(cases: Sequence[TestCase], results: Iterable[CaseResult]) -> Baseline:
    by_id = {case.case_id: case for case in cases}
    return Baseline([_record(by_id[attempts[0].case_id], attempts) for attempts in group_by_case(results)])


def _record(case: TestCase, attempts: list[CaseResult]) -> CaseRecord:
    rows = [_metrics(result) for result in attempts]
    names = dict.fromkeys(name for row in rows for name in row)
    mostly_passed = 2 * sum(result.passed for result in attempts) > len(attempts)
    typical = next(result for result in attempts if result.passed == mostly_passed)
    metrics = {name: [row.get(name) for row in rows] for name in names}
    return CaseRecord(case.case_id, case.digest(), case.category, metrics, outline(typical))


def _metrics(result: CaseResult) -> dict[str, float]:
    """Those that are known. Tries that a provider threw away say nothing about the agent, so they are left out."""
    metrics: dict[str, float] = {"pass_rate": int(result.passed)}
    metrics |= {f"score:{name}": round(each.value, 6) for name, each in result.scores.items() if each.value is not None}
    if result.steps_known:
        metrics["steps"] = result.steps_taken
    if result.tokens_used is not None:
        metrics["tokens"] = result.tokens_used - result.retry_spend.tokens
    if result.cost_usd is not None:
        metrics["cost_usd"] = round(result.cost_usd - result.retry_spend.cost_usd, 10)
    if not result.replayed:
        metrics["latency_ms"] = result.latency_ms
    return metrics


def outline(result: CaseResult) -> list[str]:
    """One line per step, without the timings, ids and wording that differ between any two runs."""
    lines = []
    for span in result.trace.spans:
        if isinstance(span, ModelCall) and span.source != "reported":
            lines.append("  " * span.depth + ("model call (failed)" if span.error else "model call"))
        elif isinstance(span, ToolCall):
            status = "" if span.status == "ok" else f" ({span.status.replace('_', ' ')})"
            lines.append("  " * span.depth + show_call(span.name, dict(sorted(span.args.items()))) + status)
    if result.answered:
        return [*lines, f"answer: {show(result.answer)}"]
    return [*lines, f"{result.status}: {shorten(result.error or '', 200)}"]
