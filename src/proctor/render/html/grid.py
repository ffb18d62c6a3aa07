"""A ranking as one HTML file: pass rate against cost, and a grid of cases by variants."""

from collections.abc import Iterator
from typing import NamedTuple

from ...model.ranking import Standings
from ...model.report import Report
from .. import figures, standings
from ..cases import by_case
from . import Served, page
from .data import brief_answer, brief_question, exact_id
from .packs import batches
from .plots import Plots
from .steps import Data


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


def chunks(ranking: Standings, served: Served | None = None) -> Iterator[str]:
    cells = {name: _cells(name, report) for name, report in ranking.reports.items()}
    packs: list[str] = []
    for name, report in () if served else ranking.reports.items():
        for rows, details in batches(report, Plots(), share=1 / len(ranking.reports)):
            for row in rows:
                cells[name][row["id"]] |= {"pack": len(packs), "slot": row["slot"]}
            packs.append(details)
    cases = {exact_id(case.case_id): case for report in ranking.reports.values() for case in report.cases}
    rows = [
        {
            "id": key,
            "name": figures.one_line(key),
            "question": brief_question(case),
            "cells": [each.get(key) for each in cells.values()],
        }
        for key, case in cases.items()
        if any(key in each for each in cells.values())
    ]
    return page("grid", served, ranking=ranking, standings=standings, scatter=_scatter(ranking), rows=rows, packs=packs)


def _cells(name: str, report: Report) -> dict[str, Data]:
    """By case id."""
    return {
        exact_id(attempts.id): {
            "variant": exact_id(name),
            "category": figures.one_line(name),
            "status": attempts.status,
            "label": attempts.label,
            "rate": attempts.passes / len(attempts.results),
            "answer": brief_answer(attempts.typical),
        }
        for attempts in by_case(report.case_results)
    }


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
