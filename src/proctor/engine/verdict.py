"""Turns what an agent did, and what the scorers said, into a result."""

import time

from msgspec.structs import replace

from ..model.budgets import NO_BUDGETS, Used, budgets_of, overspent, unverifiable
from ..model.case import TestCase
from ..model.result import NO_TRACE, CaseResult, Cause, Score, Spend, Status
from ..model.trace import UNSEEN_CALLS, Trace
from .jobs import Job

NOTHING_CHECKED = "Nothing was checked. Give the case an expected value or an expectation, or add a scorer."

TurnScores = dict[int | None, Score]
"""One scorer's verdicts, by the number of the turn. None is the case as a whole."""


def add_trace(result: CaseResult, trace: Trace) -> None:
    """Fill in the steps, tokens and cost that the trace shows."""
    if trace is NO_TRACE:
        return
    result.trace = trace
    calls = trace.model_calls
    result.model_calls = sum(call.is_step for call in calls)
    steps = result.model_calls + len(trace.tool_calls)
    result.steps_taken = max(result.steps_taken, steps)
    result.steps_known = result.steps_known or steps > 0
    if calls:
        spend = result.spend = Spend.of(calls)
        result.tokens_used = None if spend.uncounted_calls else spend.tokens
        result.cost_usd = None if spend.unpriced_calls else spend.cost_usd


def unanswered(result: CaseResult, status: Status, error: str, cause: Cause = "other") -> CaseResult:
    return replace(result, passed=False, status=status, error=error, answered=False, cause=cause)


def collected(result: CaseResult) -> CaseResult:
    return replace(result, passed=False, status="collected", error=None, scores={}, correctness_score=0.0)


def fixture_failed(result: CaseResult, reason: str, cause: Cause = "other") -> CaseResult:
    """It is no pass, now or in a rescore. If the agent had not finished either, that keeps its status."""
    if result.error and not result.answered:
        own_cause = result.cause if cause == "other" else cause
        return unanswered(result, result.status, f"{result.error}\n{reason}", own_cause or cause)
    return replace(unanswered(result, "error", reason, cause), correctness_score=0.0)


def tool_may_have_run(result: CaseResult) -> bool:
    """A plain function that the agent calls itself leaves no sign of having started, so being asked for counts."""
    return result.trace.tools_hidden or any(call.status != "invalid" for call in result.tool_calls)


def not_repeated(reason: str) -> str:
    return f"{reason} (Not tried again, because a tool may have run. See tools_safe_to_repeat.)"


def lost(job: Job, status: Status, error: str, latency_ms: float = 0.0, cause: Cause = "other") -> CaseResult:
    """The result of an attempt that left nothing behind."""
    return CaseResult(
        case_id=job.case.case_id,
        passed=False,
        correctness_score=0.0,
        actual_output=None,
        steps_taken=0,
        tokens_used=None,
        latency_ms=latency_ms,
        error=error,
        status=status,
        answered=False,
        category=job.case.category,
        repeat=job.repeat,
        started_at=time.time(),
        confirmation=job.confirmation,
        cause=cause,
    )


def combine_turns(scores: TurnScores, threshold: float | None) -> Score:
    """One score from a scorer's verdicts on several turns. Every turn must pass, unless there is a threshold."""
    violations = tuple(each for score in scores.values() for each in score.violations)
    last = replace(next(reversed(scores.values())), violations=violations)
    values = [score.value for score in scores.values() if score.value is not None]
    failures = {turn: score for turn, score in scores.items() if score.passed is False}
    reason = "; ".join(f"turn {turn}: {score.reason}" if turn else score.reason for turn, score in failures.items())
    if any(score.value is None for score in failures.values()):
        return Score(None, False, reason, violations=violations)
    if not values:
        return last
    mean = sum(values) / len(values)
    if threshold is None and all(score.passed is None for score in scores.values()):  # It is only reported.
        return replace(last, value=mean)
    if threshold is None:
        return replace(last, value=mean, passed=not failures, reason=reason or last.reason)
    if round(mean, 12) >= threshold:
        return replace(last, value=mean, passed=True, reason="")
    return replace(
        last,
        value=mean,
        passed=False,
        reason=f"the mean of {mean:.3f} is below {threshold:g}: {reason}".removesuffix(": "),
    )


def conclude(unscored: CaseResult, case: TestCase, scores: dict[str, Score], cause: Cause = "other") -> CaseResult:
    """A case passes when something was checked, and everything that applied to it passed."""
    total = 0.0
    count = 0
    status: Status = "passed"
    error = None
    for name, score in scores.items():
        if score.passed is None:  # A label checks nothing.
            continue
        total += score.value or 0.0
        count += 1
        if score.value is None:
            status, error = "scorer_error", f"{name}: {score.reason}"
        elif not score.passed and status == "passed":
            status = "failed"

    has_budget = budgets_of(case) != NO_BUDGETS
    is_unverified = False
    if has_budget and error is None and (missed := _check_budgets(unscored, case)):
        is_unverified = status == "passed" and missed[0] == "failed"
        status, error = missed
    if not (count or has_budget):
        status, error = "failed", NOTHING_CHECKED
    if status == "failed" and error is None:
        error = _why_empty(unscored)

    passed = status == "passed"
    return replace(
        unscored,
        passed=passed,
        status=status,
        error=error,
        scores=scores,
        correctness_score=total / count if count else float(passed),
        efficiency_score=_efficiency(unscored, case),
        is_blameless=is_unverified,
        cause=None if passed else cause,
    )


def _check_budgets(result: CaseResult, case: TestCase) -> tuple[Status, str] | None:
    used = _used(result)
    if reason := overspent(case, used):
        return "over_budget", f"Over budget: {reason}"
    has_unseen_calls = result.tokens_used is None and any(span.name == UNSEEN_CALLS for span in result.trace.spans)
    why = result.trace.why_tools_hidden or (" ".join(result.trace.notes) if has_unseen_calls else None)
    if reason := unverifiable(case, used, why, has_unseen_calls=has_unseen_calls):
        return "failed", reason
    return None


def _used(result: CaseResult) -> Used:
    steps = tool_calls = None
    if result.steps_reported or (result.steps_known and not result.trace.tools_hidden):
        steps = result.steps_taken
    if not result.trace.tools_hidden:
        tool_calls = len(result.tool_calls)
    # Budgets are for one try. A stored result's figures also hold the tries that were thrown away.
    tokens = result.tokens_used and result.tokens_used - result.retry_spend.tokens
    cost_usd = result.cost_usd and result.cost_usd - result.retry_spend.cost_usd
    latency_ms = result.latency_ms + result.trace.recorded_ms
    return Used(steps, tool_calls, tokens, cost_usd, latency_ms if result.is_timed else None)


def _why_empty(result: CaseResult) -> str | None:
    invalid = [call for call in result.tool_calls if call.status == "invalid"]
    if invalid and isinstance(result.actual_output, str) and not result.actual_output:
        return f"The answer is empty because a call to {invalid[-1].name} was invalid."
    return None


def _efficiency(result: CaseResult, case: TestCase) -> float | None:
    if not result.steps_known:
        return None
    baseline = case.max_steps if case.baseline_steps is None else case.baseline_steps
    if baseline is None:
        return None
    if not result.steps_taken:
        return 1.0
    return min(1.0, baseline / result.steps_taken)
