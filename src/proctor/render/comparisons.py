"""What every format says about a comparison with a baseline. All text that leaves here is safe to print."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from ..model.comparison import Change, Comparison, Flip
from ..model.metrics import OVERALL
from . import figures, metrics
from .cases import capped
from .figures import count, one_line, percent

MAX_IDS = 20
SIGNIFICANT = 0.05
LARGE_COST_RATIO = 1.25


class ChangeRow(NamedTuple):
    metric: str
    base: str
    new: str
    difference: str
    interval: str
    p_value: str
    direction: Literal["better", "worse", ""]
    """Empty when chance could explain the change."""

    @property
    def moved(self) -> bool:
        return self.difference.startswith(("+", "-"))


_Unit = Callable[[float], str]
_METRICS: dict[str, tuple[str, _Unit]] = {
    "pass_rate": ("Pass rate", percent),
    "steps": ("Steps", "{:,.1f}".format),
    "tokens": ("Tokens", "{:,.0f}".format),
    "cost_usd": ("Cost", figures.dollars),
    "latency_ms": ("Latency", figures.duration),
}


def change_row(metric: str, change: Change) -> ChangeRow:
    label, unit = _METRICS.get(metric) or (one_line(metric.removeprefix("score:")), figures.score)
    has_direction = True
    if metric.startswith("metric:"):
        label, unit = one_line(metric.removeprefix("metric:")), metrics.figure
        has_direction = label in OVERALL or label.startswith("f1:")  # Less may be better for the user's own.

    def signed(amount: float) -> str:
        size = unit(abs(amount))
        sign = "-" if amount < 0 else "+"
        if size == unit(0):
            sign = ""
        return sign + size.replace("%", " pts")

    more_is_better = metric == "pass_rate" or metric not in _METRICS
    better = (change.difference > 0) == more_is_better
    low, high = change.interval or (0, 0)
    is_clear = change.p_value < SIGNIFICANT and not low <= 0 <= high
    direction: Literal["better", "worse"] = "better" if better else "worse"
    return ChangeRow(
        label,
        unit(change.base),
        unit(change.new),
        signed(change.difference),
        " to ".join(map(signed, change.interval or ())),
        "<0.001" if change.p_value < 0.001 else f"{change.p_value:.3f}",
        direction if is_clear and has_direction else "",
    )


def verdict(comparison: Comparison) -> str:
    """To the gate, `unchanged` means that no change of the pass rate was shown. A reader would take it for more."""
    if comparison.verdict != "unchanged" or not large_changes(comparison):
        return comparison.verdict
    return "no clear change" if abs(comparison.changes["pass_rate"].difference) > 1e-9 else "same pass rate"


def large_changes(comparison: Comparison) -> list[str]:
    """What the verdict leaves unsaid. Nothing is to come before the reason for a regression."""
    if comparison.verdict == "regressed":
        return []
    rate, cost = comparison.changes.get("pass_rate"), comparison.changes.get("cost_usd")
    sentences = []
    if rate and abs(rate.difference) > 1e-9:
        move = f"{'rose' if rate.difference > 0 else 'fell'} from {percent(rate.base)} to {percent(rate.new)}"
        if comparison.verdict == "unchanged":
            sentences.append(f"The pass rate {move}, which {count(rate.cases, 'case')} cannot tell from chance.")
        elif comparison.verdict == "inconclusive" and rate.difference > 0 and rate.p_value < SIGNIFICANT:
            sentences.append(f"The pass rate {move}, which is more than chance explains.")
    if cost and max(cost.base, cost.new) > max(min(cost.base, cost.new) * LARGE_COST_RATIO, 1e-12):
        ratio = f", {float(f'{cost.new / cost.base:.2g}'):g} times as much" if cost.base else ""
        sentences.append(f"A case costs {figures.dollars(cost.new)} against {figures.dollars(cost.base)}{ratio}.")
    return sentences


def changes(comparison: Comparison) -> list[ChangeRow]:
    return [change_row(metric, change) for metric, change in comparison.changes.items()]


def category_changes(comparison: Comparison) -> list[ChangeRow]:
    """The pass rate of each category in which it moved, the largest drop first."""
    if len(comparison.by_category) < 2:
        return []
    rates = [(name, each["pass_rate"]) for name, each in comparison.by_category.items() if "pass_rate" in each]
    rates.sort(key=lambda item: item[1].difference)
    moved = [(name, change) for name, change in rates if abs(change.difference) > 1e-9]
    return [change_row("pass_rate", change)._replace(metric=one_line(name)) for name, change in moved]


def movements(comparison: Comparison) -> dict[str, list[str]]:
    """The ids of the cases that moved, under labels such as `Fixed (2)`."""
    groups = {
        "Broke": comparison.broke,
        "Not excused": list(comparison.unexcused),
        "Failed within chance": comparison.within_chance,
        "Fixed": comparison.fixed,
        "Flaky": comparison.flaky,
        "Added": comparison.added,
        "Removed": comparison.removed,
        "Edited": comparison.edited,
    }
    return {
        f"{label} ({len(ids):,})": capped([one_line(case_id) for case_id in ids], MAX_IDS)
        for label, ids in groups.items()
        if ids
    }


def evidence(flip: Flip) -> str:
    before = count(flip.base_attempts, "time")
    if flip.base_failures:
        before = f"{flip.base_attempts - flip.base_failures} of {before}"
    now = count(flip.failures + flip.passes, "time")
    if flip.passes:
        now = f"{flip.failures} of {now}"
    record = f"passed {before} in the baseline, then failed {now}"
    if flip.needed is None:
        return record
    if flip.confirmed:
        return f"{record}: confirmed"
    return f"{record}: not confirmed, which takes {flip.needed} in a row"


def parting(flip: Flip) -> tuple[str, str, str] | None:
    """Where the two traces part, and what the baseline and this run did there."""
    if (index := flip.parts_at) is None:
        return None
    outlines = flip.base_outline, flip.new_outline
    lines = flip.difference or (outline[index] if index < len(outline) else "(ended)" for outline in outlines)
    base, new = (one_line(line, 400) for line in lines)
    return f"The traces part at step {index + 1}", base, new
