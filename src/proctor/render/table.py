"""A report as flat rows, one for each attempt, for a spreadsheet or a data frame."""

from collections.abc import Iterator

from msgspec import UNSET

from .._util.values import plain, scrub
from ..model.case import TestCase
from ..model.report import Report
from ..model.result import CaseResult
from .cases import label_text


def columns(report: Report) -> list[str]:
    return [
        *("case_id", "repeat", "category", "status", "passed", "input", "expected", "answer", "reasons"),
        *("correctness", *(f"score:{name}" for name in scrub(list(report.scores))), "labels"),
        *("steps", "tokens", "cost_usd", "latency_ms", "tools", "metadata"),
    ]


def rows(report: Report) -> Iterator[dict[str, object]]:
    """What is unknown is left out. An attempt that has not been made is `missing`, so a partial run shows as one."""
    results = iter(report.case_results)
    result = next(results, None)
    for case in report.cases:
        made = set()
        while result and result.case_id == case.case_id:
            made.add(result.repeat)
            yield scrub(plain(_of_case(case) | _of_result(result, report.has_verdict)))
            result = next(results, None)
        for repeat in sorted(set(range(report.run.repeats)) - made):
            yield scrub(plain(_of_case(case) | {"repeat": repeat, "status": "missing"}))


def _of_case(case: TestCase) -> dict[str, object]:
    return {
        "case_id": case.case_id,
        "category": case.category,
        "input": case.inputs if case.turns else case.goal or case.question,
        "expected": (case.accepted or None) if case.expected_output is UNSET else case.expected_output,
        "metadata": case.metadata or None,
    }


def _of_result(result: CaseResult, has_verdict: bool) -> dict[str, object]:
    """Without a verdict even a crash has no `passed`, or that column's mean would be 0."""
    are_tools_known = result.steps_known and not result.trace.tools_hidden
    return {
        "repeat": result.repeat,
        "status": result.status,
        "passed": result.passed if has_verdict else None,
        "answer": result.answer if result.answered else None,
        "reasons": "\n".join(result.reasons) or None,
        "correctness": result.correctness_score if has_verdict else None,
        **{f"score:{name}": score.value for name, score in result.scores.items() if score.value is not None},
        "labels": {name: label for name, score in result.scores.items() if (label := label_text(score))} or None,
        "steps": result.steps_taken if result.steps_known else None,
        "tokens": result.tokens_used,
        "cost_usd": result.cost_usd,
        "latency_ms": None if result.why_no_latency else result.latency_ms,
        "tools": [call.name for call in result.tool_calls] or ([] if are_tools_known else None),
    }
