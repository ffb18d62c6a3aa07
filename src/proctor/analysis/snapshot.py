"""Boils a run down to one record per case, which is all that a comparison reads."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from .._util.values import to_json
from ..model.case import TestCase
from ..model.comparison import CaseRecord
from ..model.result import ERROR_STATUSES, NOTHING, CaseResult, group_by_case
from .outline import outline
from .worlds import Starts

_REPLAY_MISS = " call is not in the recording."
_CRASH = re.compile(r"(?:The agent's|scorer: its) process (?!hung|stalled)|The Dask worker \S+ was lost")
_UNWANTED_TEXT = re.compile(r"""has unwanted ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.*?(?=, | in ))""")


def snapshot(cases: Sequence[TestCase], results: Iterable[CaseResult], *, has_recording: bool) -> list[CaseRecord]:
    by_id = {case.case_id: case for case in cases}
    records = []
    starts = Starts()
    for attempts in group_by_case(results):
        record = _record(by_id[attempts[0].case_id], attempts)
        record.starts = starts.of(attempts)
        if has_recording or any(result.rescored and result.replayed for result in attempts):
            record.replies = [_digest_replies(result) for result in attempts]
        records.append(record)
    return records


def is_replay_miss(result: CaseResult) -> bool:
    return result.status in ERROR_STATUSES and _REPLAY_MISS in (result.error or "")


def is_crash(result: CaseResult) -> bool:
    """Whether its process died. One that was killed for hanging is a timeout."""
    return result.status in ERROR_STATUSES and bool(_CRASH.match(result.error or ""))


def violations(result: CaseResult, forbidden_tools: Iterable[str] = ()) -> list[str]:
    """What a failed attempt did that its case forbids. Only the scorers' reasons tell in which turn it was."""
    if result.passed:
        return []
    reasons = "\n".join(score.reason for score in result.scores.values() if score.passed is False)
    forbidden = set(forbidden_tools)
    for listed in re.findall("called the forbidden (.*?)(?=; turn |$)", reasons, re.MULTILINE):
        forbidden.update(call.name for call in result.tool_calls if f" {call.name}(" in f" {listed}")
    tools = [f"calls the forbidden {call.name}" for call in result.tool_calls if call.name in forbidden]
    return tools + [f"has the unwanted {text}" for text in _UNWANTED_TEXT.findall(reasons)]


def _record(case: TestCase, attempts: list[CaseResult]) -> CaseRecord:
    rows = [_metrics(result) for result in attempts]
    names = dict.fromkeys(name for row in rows for name in row)
    metrics = {name: [row.get(name) for row in rows] for name in names}
    lines, long_steps = outline(usual_attempt(attempts))
    return CaseRecord(
        case.case_id,
        case.digest(),
        case.category,
        metrics,
        lines,
        long_steps=long_steps,
        errors=sum(result.status in ERROR_STATUSES for result in attempts),
        crashes=sum(map(is_crash, attempts)),
        violations=sorted({each for result in attempts for each in violations(result, case.forbidden_tools)}),
        is_unchecked=not any(map(was_checked, attempts)),
        is_unrecorded=any(map(is_replay_miss, attempts)),
    )


def usual_attempt(attempts: Sequence[CaseResult]) -> CaseResult:
    """The first that went as most of them did."""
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
    if not result.why_no_latency:
        metrics["latency_ms"] = result.latency_ms
    return metrics
