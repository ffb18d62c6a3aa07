"""An attempt's steps beside the baseline's, around the step at which they part."""

from typing import TypedDict

from ...analysis.outline import Parting, StepLines, outline, parting
from ...model.comparison import Flip
from ...model.result import CaseResult
from ..figures import count, one_line
from .steps import Data

AROUND = 6


class OutlineLine(TypedDict):
    step: int | None
    text: str
    kind: str
    """`same` before the step at which they part, `parts` there, `after` it, or `gap` for steps that are left out."""


class Against:
    """For one case. A baseline file has no attempts, so only a case that broke can be set beside it."""

    def __init__(self, flip: Flip | None, base: CaseResult | None) -> None:
        self._flip = flip
        self._base = base

    def of(self, result: CaseResult, *, is_usual: bool) -> Data | None:
        """`is_usual` is whether this is the attempt that a comparison reads."""
        flip, base = self._flip, self._base
        if base and (flip or result.has_failed):
            before, now = outline(base, is_whole=True), outline(result, is_whole=True)
            parted = parting(before, now)
        elif flip:
            before, now = StepLines(flip.base_outline, {}), outline(result)
            # The flip knows of differences far into a step, but only for the attempt that it was made from.
            is_like_flip = result.has_failed and now.lines == flip.new_outline
            quotes = flip.difference if is_usual else None
            parted = Parting(flip.parts_at, quotes) if is_like_flip else parting(before, now)
        else:
            return None
        return {
            "step": None if parted.at is None else parted.at + 1,
            "baseline_status": base.status if base else "passed",
            "outlines": _outlines(before.lines, now.lines, parted),
        }


def outlines_of(flip: Flip) -> list[list[OutlineLine]]:
    return _outlines(flip.base_outline, flip.new_outline, Parting(flip.parts_at, flip.difference))


def _outlines(base: list[str], new: list[str], parted: Parting) -> list[list[OutlineLine]]:
    quotes = parted.difference or (None, None)
    return [_around(lines, parted.at, quote) for lines, quote in zip((base, new), quotes, strict=True)]


def _around(lines: list[str], at: int | None, quote: str | None) -> list[OutlineLine]:
    middle = len(lines) if at is None else at
    start, end = max(0, middle - AROUND), min(len(lines), middle + AROUND + 1)
    shown = [OutlineLine(step=None, text=count(start, "earlier step"), kind="gap")] if start else []
    for index in range(start, end):
        kind = "same" if index < middle else "parts" if index == middle else "after"
        text = quote if quote and index == middle else lines[index]
        shown.append(OutlineLine(step=index + 1, text=one_line(text, 400), kind=kind))
    if end < len(lines):
        shown.append(OutlineLine(step=None, text=count(len(lines) - end, "more step"), kind="gap"))
    return shown
