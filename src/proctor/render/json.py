"""The report as JSON, with every field present and one result a line."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from msgspec.structs import asdict

from .._util.values import plain, to_json
from ..model.comparison import Change, Comparison
from ..model.report import Report, Summary
from ..model.result import CaseResult
from ..model.trace import Span, ToolCall

_MAX_STATE = 20_000


def chunks(report: Report) -> Iterator[str]:
    arrays = {
        "case_results": map(_result, report.case_results),
        "confirmations": map(_result, report.confirmations),
        "cases": (case.storable() for case in report.cases),
    }
    values = {field.name: getattr(report, field.name) for field in fields(Report) if field.name not in arrays}
    values |= {
        "by_category": {name: _summary(category) for name, category in report.by_category.items()},
        "comparison": report.comparison and _comparison(report.comparison),
    }
    yield f'{{\n  "partial": {_encode(report.partial)}'
    for name, value in values.items():
        yield f',\n  "{name}": {_encode(plain(value))}'
    for name, items in arrays.items():
        yield f',\n  "{name}": '
        yield from _array(items)
    yield "\n}\n"


def comparison_json(comparison: Comparison) -> str:
    return json.dumps(json.loads(to_json(_comparison(comparison))), indent=2)


def _encode(data: Any) -> str:
    """In ASCII, so that it stays valid on a console or in a pipe of any encoding."""
    encoded = to_json(data)
    return encoded.decode() if encoded.isascii() else json.dumps(json.loads(encoded), separators=(",", ":"))


def _array(items: Iterable[Any]) -> Iterator[str]:
    opening = "["
    for item in items:
        yield f"{opening}\n    {_encode(item)}"
        opening = ","
    yield "[]" if opening == "[" else "\n  ]"


def _summary(summary: Summary) -> dict[str, Any]:
    return {field.name: getattr(summary, field.name) for field in fields(Summary)}


def _result(result: CaseResult) -> dict[str, Any]:
    """Only the fields that hold users' values go through `plain`, which is slow beside the encoder."""
    data = asdict(result)
    data |= {
        name: asdict(data[name]) for name in ("spend", "judge_spend", "user_spend", "retry_spend", "fixture_spend")
    }
    data["state"] = result.state and result.state.source
    return data | {
        "actual_output": plain(result.actual_output),
        "conversation": [plain(turn) for turn in result.conversation],
        "scores": {name: asdict(score) for name, score in result.scores.items()},
        "trace": asdict(result.trace) | {"spans": [_span(span) for span in result.trace.spans]},
        "tool_calls": [_tool_call(call) for call in result.tool_calls],
        "final_state": _final_state(result),
        "state_changes": result.state_changes,
        "reasons": result.reasons,
        "replayed": result.replayed,
    }


def _final_state(result: CaseResult) -> object:
    """A large one would be repeated for each attempt, and a graph's that no scorer read is in the trace."""
    state = result.state
    if state is None or state.source == "trace":
        return None
    if sum(map(len, state.parts)) > _MAX_STATE:
        return "[too large for this report: read it with proctor.load_run]"
    return result.final_state


def _span(span: Span) -> dict[str, Any]:
    return {"kind": span.__struct_config__.tag, **plain(span)}


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return asdict(comparison) | {
        "changes": _changes(comparison.changes),
        "by_category": {name: _changes(changes) for name, changes in comparison.by_category.items()},
        "flips": [asdict(flip) | {"confirmed": flip.confirmed} for flip in comparison.flips],
    }


def _changes(changes: dict[str, Change]) -> dict[str, Any]:
    return {metric: asdict(change) | {"difference": change.difference} for metric, change in changes.items()}


def _tool_call(call: ToolCall) -> dict[str, object]:
    marks = {name: True for name in ("mocked", "replayed", "is_rejected", "is_unobserved") if getattr(call, name)}
    return {"name": call.name, "args": plain(call.args), "status": call.status, **marks}
