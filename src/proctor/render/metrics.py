"""What every format says about a run's metrics. All text that leaves here is safe to print."""

import heapq
from typing import NamedTuple

from ..model.metrics import BY_LABEL, NO_ANSWER, NO_LABEL, Classification
from ..model.report import Report
from .figures import one_line

_MAX_LABEL = 40


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    is_matrix: bool = False
    """Each row's own label has the column of the same position."""


def figure(value: float) -> str:
    """Never rounded up to a perfect score."""
    if 0.001 <= abs(value) < 1:
        return f"{min(value, 0.999):.3f}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value in (0, 1) else f"{value:.4g}"


def overall(report: Report) -> dict[str, float | None]:
    """The metrics without those of single labels, unless these have a floor."""
    labels = report.classification.labels if report.classification else {}
    floors = report.run.settings.get("min_metrics", {})

    def is_of_label(name: str) -> bool:
        kind, _, label = name.partition(":")
        return kind in BY_LABEL and label in labels

    return {name: value for name, value in report.metrics.items() if name in floors or not is_of_label(name)}


def phrases(report: Report) -> list[str]:
    values = overall(report).items()
    return [f"{one_line(name)} {'not computed' if value is None else figure(value)}" for name, value in values]


def tables(report: Report, limit: int) -> list[Table]:
    """With more than `limit` labels, the worst of them and the commonest mistakes."""
    found = report.classification
    if found is None:
        return []
    second = _matrix(found) if len(found.labels) <= limit else _mistakes(found, limit)
    return [table for table in (_by_label(found, limit), second) if table.rows]


def _by_label(found: Classification, limit: int) -> Table:
    title, labels = "By label", list(found.labels.items())
    if len(labels) > limit:
        title = f"By label: the worst {limit} of {len(labels):,}"
        labels = heapq.nsmallest(limit, labels, key=lambda item: (item[1].f1, -item[1].support))
    rows = [
        [_label(name), *map(figure, (each.precision, each.recall, each.f1)), f"{each.support:,}"]
        for name, each in labels
    ]
    return Table(title, ["Label", "Precision", "Recall", "F1", "Attempts"], rows)


def _matrix(found: Classification) -> Table:
    others = [name for name in (NO_LABEL, NO_ANSWER) if any(name in row for row in found.confusion.values())]
    columns = [*found.labels, *others]
    rows = [
        [_label(right), *(f"{found.confusion.get(right, {}).get(given, 0):,}" for given in columns)]
        for right in found.labels
    ]
    return Table("Confusion: a column for each answer", ["Expected", *map(_label, columns)], rows, is_matrix=True)


def _mistakes(found: Classification, limit: int) -> Table:
    cells = ((right, given, count) for right, row in found.confusion.items() for given, count in row.items())
    commonest = heapq.nlargest(limit, (cell for cell in cells if cell[0] != cell[1]), key=lambda cell: cell[2])
    rows = [[_label(right), _label(given), f"{count:,}"] for right, given, count in commonest]
    return Table("The commonest mistakes", ["Expected", "Answered", "Attempts"], rows)


def _label(name: str) -> str:
    return one_line(name if len(name) <= _MAX_LABEL else f"{name[: _MAX_LABEL - 1]}…") or '""'
