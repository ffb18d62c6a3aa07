"""A ranking as one HTML file: pass rate against cost, and a grid of cases by variants."""

from collections.abc import Iterator
from typing import NamedTuple

from ...model.ranking import Standings
from ...model.report import Report
from .. import figures, standings
from ..cases import by_case
from . import page
from .data import BATCH, Data, batches, brief_answer, brief_question
from .plots import Plots


class Point(NamedTuple):
    """Places are in percent, from the plot's top left corner."""

    name: str
    x: float
    y: float
    top: float
    bottom: float
    is_on_frontier: bool


class Scatter(NamedTuple):
    points: list[Point]
    """From the cheapest."""
    costs: list[str]
    rates: list[str]
    """The labels of each axis, evenly spaced."""


def chunks(ranking: Standings) -> Iterator[str]:
    cells = [_cells(name, report) for name, report in ranking.reports.items()]
    cases = {case.case_id: case for report in ranking.reports.values() for case in report.cases}
    rows = [
        {"id": figures.one_line(key), "question": brief_question(case), "cells": [each.get(key) for each in cells]}
        for key, case in cases.items()
        if any(key in each for each in cells)
    ]
    packs = (
        (column, details)
        for column, report in enumerate(ranking.reports.values())
        for _, details in batches(report, Plots())
    )
    return page("grid", ranking=ranking, standings=standings, scatter=_scatter(ranking), rows=rows, packs=packs)


def _cells(name: str, report: Report) -> dict[str, Data]:
    """By case id. `pack` and `slot` lead to the details among that variant's `batches`."""
    cells = {}
    for position, attempts in enumerate(by_case(report.case_results)):
        pack, slot = divmod(position, BATCH)
        cells[attempts.id] = {
            "category": figures.one_line(name),
            "status": attempts.status,
            "label": attempts.label,
            "rate": attempts.passes / len(attempts.results),
            "answer": brief_answer(attempts.typical),
            "pack": pack,
            "slot": slot,
        }
    return cells


def _scatter(ranking: Standings) -> Scatter | None:
    costs = ranking.costs
    if not costs:
        return None
    known = {name: ranking.summaries[name] for name in costs}
    dearest = max(costs.values()) * 1.25 or 1
    floor = min(int(each.pass_rate_interval[0] * 5) / 5 for each in known.values())

    def height(rate: float) -> float:
        return 100 * (1 - rate) / (1 - floor)

    points = []
    for name in sorted(known, key=costs.__getitem__):
        low, high = known[name].pass_rate_interval
        x, y = 100 * costs[name] / dearest, height(known[name].overall_pass_rate)
        points.append(Point(name, x, y, height(high), height(low), name in ranking.frontier))
    shares = (0, 0.5, 1)
    return Scatter(
        points,
        costs=[figures.dollars(dearest * share) for share in shares],
        rates=[figures.percent(1 - (1 - floor) * share) for share in shares],
    )
