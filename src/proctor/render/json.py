"""The report as JSON, with every field present and one result a line."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from msgspec.structs import asdict

from .._util.values import plain, to_json
from ..model.comparison import Change, Comparison
from ..model.report import VERDICT_FIGURES, Report, Summary
from ..model.result import result_data


def chunks(report: Report) -> Iterator[str]:
    arrays = {
        "case_results": map(result_data, report.case_results),
        "confirmations": map(result_data, report.confirmations),
        "cases": (case.storable() for case in report.cases),
    }
    values = {field.name: getattr(report, field.name) for field in fields(Report) if field.name not in arrays}
    values |= _summary(report) | {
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
    figures = {field.name: getattr(summary, field.name) for field in fields(Summary)}
    return figures if summary.has_verdict else figures | dict.fromkeys(VERDICT_FIGURES)


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return asdict(comparison) | {
        "changes": _changes(comparison.changes),
        "by_category": {name: _changes(changes) for name, changes in comparison.by_category.items()},
        "flips": [asdict(flip) | {"confirmed": flip.confirmed} for flip in comparison.flips],
    }


def _changes(changes: dict[str, Change]) -> dict[str, Any]:
    return {metric: asdict(change) | {"difference": change.difference} for metric, change in changes.items()}
