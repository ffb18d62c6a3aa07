"""The report as one HTML file that needs no network, and as a fragment for notebooks."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2

from ...model.report import Report
from .. import cases, comparisons, figures, metrics, summary
from .against import outlines_of
from .packs import batches
from .plots import Plots

NOTEBOOK_ROWS = 30


class Tile(NamedTuple):
    label: str
    value: str
    caption: str
    change: comparisons.ChangeRow | None


class Served(NamedTuple):
    """What a server adds to a page, which then holds no details and may ask that server for them."""

    script: str
    """It runs after the page's own, and calls `start` with its source."""
    style: str = ""
    links: Mapping[str, str] | None = None
    """For the top bar: by its text, the address of each."""
    plots: Plots | None = None
    """Already filled. A file's are filled as its rows are written."""
    outcome: str | None = None
    """In place of the run's own, such as "running". The command that resumes the run is then left out."""


def chunks(report: Report, served: Served | None = None) -> Iterator[str]:
    plots = (served and served.plots) or Plots()
    return page(
        "page",
        served,
        report=report,
        started=report.run.started_at and f"{datetime.fromtimestamp(report.run.started_at, UTC):%Y-%m-%d %H:%M} UTC",
        tiles=_tiles(report) if report.total_cases else [],
        batches=() if served else batches(report, plots),
        plots=plots,
    )


def page(name: str, served: Served | None, **values: object) -> Iterator[str]:
    """The template of that name with its own script and style, and those that every page has."""
    script = "".join(map(asset, ["base.js", "diff.js", "trace.js", "case.js", f"{name}.js", "list.js"]))
    script += served.script if served else asset("file.js")
    style = "".join(map(asset, dict.fromkeys(["page.css", f"{name}.css"])))
    style += served.style if served else ""
    return templates().get_template(f"{name}.html").generate(served=served, style=style, script=script, **values)


def notebook_html(report: Report) -> str:
    """A summary with inline styles only and no script, so that it leaves the notebook alone and survives export."""
    unread = cases.by_case(report.case_results)
    shown = list(unread) if report.total_cases <= NOTEBOOK_ROWS else cases.worst(report, unread, NOTEBOOK_ROWS)
    return templates().get_template("notebook.html").render(report=report, shown=shown, limit=NOTEBOOK_ROWS)


def _tiles(report: Report) -> list[Tile]:
    """Figures for a typical attempt, which is what a comparison measures too."""
    changes = report.comparison.changes if report.comparison else {}
    change = {metric: comparisons.change_row(metric, change) for metric, change in changes.items()}.get
    total = summary.agent_spend(report)
    mean = figures.mean_spend(total, report.attempts or report.total_cases)
    latency = {name: figures.duration(ms) for name, ms in report.latency_ms.items()}
    efficiency = "" if report.avg_efficiency is None else f"efficiency {figures.score(report.avg_efficiency)}"
    return [
        Tile("Mean cost", figures.cost(mean), f"total {figures.cost(total)}", change("cost_usd")),
        Tile("Mean tokens", figures.tokens(mean), f"total {figures.tokens(total)}", change("tokens")),
        Tile("Mean steps", summary.steps(report), efficiency, change("steps")),
        Tile("Mean latency", latency["mean"], f"p95 {latency['p95']}", change("latency_ms"))
        if latency
        else Tile("Mean latency", "not measured", "calls were replayed" if report.replayed_calls else "", None),
    ]


def asset(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(visible=figures.visible, one_line=figures.one_line, percent=figures.percent)
    environment.filters["sha256"] = _sha256
    environment.globals.update(
        summary=summary, comparisons=comparisons, cases=cases, figures=figures, metrics=metrics, outlines_of=outlines_of
    )
    return environment


def _sha256(script: str) -> str:
    """As a content security policy names a script."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
