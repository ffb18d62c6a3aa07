"""`proctor runs`"""

import time
from typing import TYPE_CHECKING

import click

from . import options as shared
from .terminal import say, show_json, style

if TYPE_CHECKING:
    from ..runs.listing import ListedRun

_HEADER = ["Run", "Started", "Suite", "Commit", "Verdict", "Passed", "Rate", "Trend", "Cost"]


@click.command(epilog=shared.examples("runs"))
@shared.as_json
def runs(as_json: bool) -> None:
    """List the runs that were made from this folder, the newest first.

    Other commands take what is in the first column as RUN.
    """
    from ..render.screen import DIM, Screen, paint
    from ..runs.listing import list_runs

    listed = list_runs()
    if as_json:
        show_json(listed)
    elif listed:
        screen = Screen(None)
        screen.table([[paint(title, DIM) for title in _HEADER], *map(_cells, listed)], aligned=len(_HEADER) - 1)
        print(screen.text(style()["color"]))
    else:
        say("No run has been made from this folder yet. Start one with: proctor run FILE")


def _cells(run: "ListedRun") -> list[str]:
    from ..render import figures
    from ..render.text import mark

    passed = "-" if run.passed is None else f"{run.passed:,}"
    remarks = [run.scope] if run.scope in ("part", "rescore") else []
    if run.errors:
        remarks.append(figures.count(run.errors, "error"))
    trend = ""
    if run.trend is not None:
        trend = figures.points(run.trend) if run.trend else "same"
    return [
        figures.one_line(run.id[-8:] if run.id else "?"),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started_at)),
        figures.one_line("/".join(filter(None, (run.suite, run.variant))), 40),
        figures.one_line((run.commit or "")[:7]),
        mark(run.verdict) + (f" ({', '.join(remarks)})" if remarks else ""),
        "" if run.cases is None else f"{passed}/{run.cases:,}",
        "" if run.pass_rate is None else figures.percent(run.pass_rate),
        trend,
        figures.cost(run.spend) if run.spend else figures.one_line(run.problem or ""),
    ]
