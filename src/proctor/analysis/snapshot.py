"""Boils a run down to one record per case, which is all that a comparison reads."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence

from .._util.values import to_json
from ..model.case import TestCase
from ..model.comparison import CaseRecord
from ..model.result import ERROR_STATUSES, NOTHING, CaseResult, Cause, group_by_case
from . import released_wording
from .outline import outline
from .worlds import StartDigests


def snapshot(
    cases: Iterable[TestCase], results: Iterable[CaseResult], *, has_recording: bool, outlines_passes: bool
) -> Iterator[CaseRecord]:
    """Only a baseline needs the outline of a case that passed every attempt."""
    starts = StartDigests()
    for case, attempts in _with_cases(cases, results):
        record = CaseRecord(case.case_id, case.digest(), case.category, _metrics(attempts))
        has_failures = 0 in record.metrics["pass_rate"]
        if has_failures:
            _add_failures(record, case, attempts)
        if has_failures or outlines_passes:
            record.outline, record.long_steps, record.earlier_answers = outline(usual_attempt(attempts))
        is_replayed = has_recording
        for result in attempts:
            is_replayed = is_replayed or (result.rescored and result.replayed)
            if result.state and not record.starts:
                record.starts = tuple(starts.of(attempts))
        if is_replayed:
            record.replies = tuple(map(_digest_replies, attempts))
        yield record


def _with_cases(
    cases: Iterable[TestCase], results: Iterable[CaseResult]
) -> Iterator[tuple[TestCase, list[CaseResult]]]:
    """Reads no further ahead in the cases than it must, which is not at all unless the results have been sorted."""
    unread = iter(cases)
    ahead: dict[str, TestCase] = {}
    for attempts in group_by_case(results):
        case_id = attempts[0].case_id
        while case_id not in ahead:
            case = next(unread)
            ahead[case.case_id] = case
        yield ahead.pop(case_id), attempts


def is_replay_miss(result: CaseResult) -> bool:
    return _cause(result) == "replay_miss"


def is_crash(result: CaseResult) -> bool:
    return _cause(result) == "crash"


def _cause(result: CaseResult) -> Cause | None:
    if result.status not in ERROR_STATUSES:
        return None
    return result.cause or released_wording.cause(result)


def violations(result: CaseResult, forbidden_tools: Collection[str] = ()) -> list[str]:
    """What a failed attempt did that its case forbids. One with no answer has no scores, and only its calls tell."""
    if result.passed:
        return []
    found = [f"calls the forbidden {call.name}" for call in result.tool_calls if call.name in forbidden_tools]
    if result.cause is None:
        return found + released_wording.violations(result)
    return found + [each for score in result.scores.values() if score.passed is False for each in score.violations]


def _add_failures(record: CaseRecord, case: TestCase, attempts: list[CaseResult]) -> None:
    record.errors = sum(result.status in ERROR_STATUSES for result in attempts)
    record.crashes = sum(map(is_crash, attempts))
    found = {each for result in attempts for each in violations(result, case.forbidden_tools)}
    record.violations = tuple(sorted(found))
    record.is_unchecked = not any(map(was_checked, attempts))
    record.is_unrecorded = any(map(is_replay_miss, attempts))


def usual_attempt(attempts: Sequence[CaseResult]) -> CaseResult:
    """The first that went as most of them did."""
    if len(attempts) == 1:
        return attempts[0]
    mostly_passed = 2 * sum(result.passed for result in attempts) > len(attempts)
    return next(result for result in attempts if result.passed == mostly_passed)


def was_checked(result: CaseResult) -> bool:
    if result.status in ("passed", "over_budget"):
        return True
    return any(score.value is not None and score.passed is not None for score in result.scores.values())


def _digest_replies(result: CaseResult) -> str:
    """Empty when chance had another way in: a judge, whose replies the trace lacks, a reported call, or the clock."""
    calls = result.trace.cut().model_calls
    if result.judge_spend != NOTHING or result.status == "timeout" or any(call.output is None for call in calls):
        return ""
    replies = (to_json([call.output, call.usage]) for call in calls)
    return "".join(hashlib.sha256(reply).hexdigest()[:8] for reply in replies)


def _metrics(attempts: list[CaseResult]) -> dict[str, list[float | None]]:
    if len(attempts) == 1:
        return {name: [value] for name, value in _known_metrics(attempts[0])}
    rows = [dict(_known_metrics(result)) for result in attempts]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _known_metrics(result: CaseResult) -> Iterator[tuple[str, float]]:
    """Tries that a provider threw away say nothing about the agent, so they are left out."""
    yield "pass_rate", int(result.passed)
    for name, score in result.scores.items():
        if score.value is not None:
            yield f"score:{name}", round(score.value, 6)
    if result.steps_known:
        yield "steps", result.steps_taken
    if result.tokens_used is not None:
        yield "tokens", result.tokens_used - result.retry_spend.tokens
    if result.cost_usd is not None:
        yield "cost_usd", round(result.cost_usd - result.retry_spend.cost_usd, 10)
    if not result.why_no_latency:
        yield "latency_ms", result.latency_ms
