"""A suite's pass rate and cost from run to run, as places in a plot."""

import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..analysis.stats import wilson
from ..render import figures
from ..runs.listing import ListedRun

MOST_STEPS = 60


class Mark(NamedTuple):
    """Places are in percent, from the plot's top left corner."""

    run: ListedRun
    value: str
    x: float
    y: float
    interval: tuple[float, float] | None


class Chart(NamedTuple):
    lines: dict[str, list[Mark]]
    """By variant. Runs that are no variant are under the empty name."""
    ticks: list[str]
    """From the top."""
    ends: tuple[str, str]
    left_out: int

    @property
    def has_other_tasks(self) -> bool:
        """Whether its runs are not all of the same cases and scoring, so that a rise need not be the agent's doing."""
        return len({mark.run.task for marks in self.lines.values() for mark in marks}) > 1


def when(run: ListedRun) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.started_at)) if run.started_at else ""
    except (OverflowError, OSError, ValueError):
        return ""


def title(run: ListedRun) -> str:
    """When it began, and the name of its folder if somebody chose that."""
    folder = run.path.partition("/")[0]
    if re.match(r"\d{8}-\d{6}-", folder):
        return when(run) or folder
    return f"{folder}, {when(run)}".removesuffix(", ")


def latest(runs: Sequence[ListedRun]) -> ListedRun | None:
    """The last whole run. Of a group of variants, the one with the best pass rate."""
    steps = _steps(runs)
    return max(steps[-1], key=lambda run: run.pass_rate or 0) if steps else None


def variants(runs: Sequence[ListedRun]) -> list[str]:
    """Those that are plotted, in the order that gives each its colour."""
    return sorted({run.variant for step in _steps(runs) for run in step if run.variant})


def mean_cost(run: ListedRun) -> float | None:
    return run.cost_usd / (run.cases * run.repeats) if run.cost_usd is not None and run.cases else None


def cost_text(run: ListedRun) -> str:
    """Of an attempt, in a run whose cost is known."""
    is_estimate = run.spend and run.spend.estimated_calls
    return figures.dollars(mean_cost(run) or 0) + (" (estimate)" if is_estimate else "")


def rate_chart(runs: Sequence[ListedRun]) -> Chart | None:
    """`runs` are a suite's, the newest first."""
    steps = _steps(runs)
    lowest = min((_interval(run)[0] for step in steps for run in step), default=0)
    return _chart(steps, lambda run: run.pass_rate, figures.percent, int(lowest * 5) / 5, 1, _interval)


def cost_chart(runs: Sequence[ListedRun]) -> Chart | None:
    steps = _steps(runs)
    dearest = max((mean_cost(run) or 0 for step in steps for run in step), default=0)
    return _chart(steps, mean_cost, figures.dollars, 0, dearest * 1.25 or 1, text_of=cost_text)


def _steps(runs: Sequence[ListedRun]) -> list[list[ListedRun]]:
    """The oldest first. The variants of a group were run together, and share a step."""
    by_folder: dict[str, list[ListedRun]] = {}
    for run in reversed(runs):
        if run.is_whole:
            by_folder.setdefault(run.path.partition("/")[0], []).append(run)
    return list(by_folder.values())[-MOST_STEPS:]


def _interval(run: ListedRun) -> tuple[float, float]:
    return wilson(run.pass_rate or 0, run.cases or 0)


def _chart(
    steps: list[list[ListedRun]],
    value_of: Callable[[ListedRun], float | None],
    unit: Callable[[float], str],
    floor: float,
    ceiling: float,
    interval_of: Callable[[ListedRun], tuple[float, float]] | None = None,
    text_of: Callable[[ListedRun], str] | None = None,
) -> Chart | None:
    def height(value: float) -> float:
        return round(100 * (ceiling - value) / (ceiling - floor), 2)

    lines: dict[str, list[Mark]] = {}
    left_out = 0
    for position, step in enumerate(steps):
        for place, run in enumerate(step, 1):
            if (value := value_of(run)) is None:
                left_out += 1
                continue
            interval = None
            if interval_of:
                low, high = interval_of(run)
                interval = height(high), height(low)
            x = round(100 * (position + place / (len(step) + 1)) / len(steps), 2)  # No variant hides another.
            text = text_of(run) if text_of else unit(value)
            lines.setdefault(run.variant or "", []).append(Mark(run, text, x, height(value), interval))
    if not lines:
        return None
    ticks = [unit(ceiling - (ceiling - floor) * share) for share in (0, 0.5, 1)]
    return Chart(lines, ticks, (when(steps[0][0])[:-3], when(steps[-1][0])[:-3]), left_out)
