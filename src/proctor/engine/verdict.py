"""Turns what an agent did, and what the scorers said, into a result."""

import time

from msgspec.structs import replace

from ..model.budgets import NO_BUDGETS, Used, budgets_of, overspent, unverifiable
from ..model.case import TestCase
from ..model.result import NO_TRACE, CaseResult, Score, Spend, Status
from ..model.trace import Trace
from .jobs import Job

NOTHING_CHECKED = "Nothing was checked. Give the case an expected value or an expectation, or add a scorer."


def measure(result: CaseResult, trace: Trace) -> None:
    """Fill in the steps, tokens and cost that the trace shows."""
    if trace is NO_TRACE:
        return
    result.trace = trace
    calls = trace.model_calls
    result.model_calls = sum(call.source != "reported" for call in calls)
    steps = result.model_calls + len(trace.tool_calls)
    result.steps_taken = max(result.steps_taken, steps)
    result.steps_known = result.steps_known or steps > 0
    if calls:
        spend = result.spend = Spend.of(calls)
        result.tokens_used = None if spend.uncounted_calls else spend.tokens
        result.cost_usd = None if spend.unpriced_calls else spend.cost_usd


def unanswered(result: CaseResult, status: Status, error: str) -> CaseResult:
    return replace(result, passed=False, status=status, error=error, answered=False)


def lost(job: Job, status: Status, error: str, latency_ms: float = 0.0) -> CaseResult:
    """The result of an attempt that left nothing behind."""
    blank = CaseResult(job.case.case_id, False, 0.0, None, 0, None, latency_ms, None, started_at=time.time())
    blank = replace(blank, category=job.case.category, repeat=job.repeat, confirmation=job.confirmation)
    return unanswered(blank, status, error)


def conclude(draft: CaseResult, case: TestCase, scores: dict[str, Score]) -> CaseResult:
    """A case passes when something was checked, and everything that applied to it passed."""
    total, count = 0.0, 0
    status: Status = "passed"
    error = None
    for name, score in scores.items():
        if score.passed is None:
            continue
        total, count = total + (score.value or 0.0), count + 1
        if score.value is None:
            status, error = "scorer_error", f"{name}: {score.reason}"
        elif not score.passed and status == "passed":
            status = "failed"

    has_budget = budgets_of(case) != NO_BUDGETS
    if has_budget and error is None:
        used = _used(draft)
        if error := overspent(case, used):
            status, error = "over_budget", f"Over budget: {error}"
        elif error := unverifiable(case, used):
            status = "failed"
    if not (count or has_budget):
        status, error = "failed", NOTHING_CHECKED
    if status == "failed" and error is None and isinstance(draft.actual_output, str) and not draft.actual_output:
        invalid = [call for call in draft.tool_calls if call.status == "invalid"]
        error = f"The answer is empty because a call to {invalid[-1].name} was invalid." if invalid else None

    passed = status == "passed"
    return replace(
        draft,
        passed=passed,
        status=status,
        error=error,
        scores=scores,
        correctness_score=total / count if count else float(passed),
        efficiency_score=_efficiency(draft, case),
    )


def _used(result: CaseResult) -> Used:
    return Used(
        result.steps_taken if result.steps_known and not result.trace.tools_hidden else None,
        None if result.trace.tools_hidden else len(result.tool_calls),
        # Budgets are for one try. A stored result's figures also hold the tries that were thrown away.
        result.tokens_used and result.tokens_used - result.retry_spend.tokens,
        result.cost_usd and result.cost_usd - result.retry_spend.cost_usd,
        result.latency_ms + sum(call.recorded_ms for call in result.trace.model_calls),
    )


def _efficiency(result: CaseResult, case: TestCase) -> float | None:
    baseline = case.max_steps if case.baseline_steps is None else case.baseline_steps
    if baseline is None or not result.steps_known:
        return None
    return min(1.0, baseline / result.steps_taken) if result.steps_taken else 1.0
