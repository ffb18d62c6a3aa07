"""Histograms of what each attempt cost and how long it took."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field

from ...model.result import CaseResult
from .. import figures

BINS = 20
LOG_SPREAD = 50
"""When the largest value is this many times the smallest, equal bins would put nearly everything in the first."""


@dataclass
class Bin:
    label: str
    passed: int = 0
    failed: int = 0

    @property
    def total(self) -> int:
        return self.passed + self.failed


@dataclass
class Histogram:
    title: str
    unit: Callable[[float], str]
    why_missing: str
    """Why an attempt may have no value."""
    samples: list[tuple[float, bool]] = field(default_factory=list)
    missing: int = 0

    def add(self, value: float | None, passed: bool) -> None:
        if value is None:
            self.missing += 1
        else:
            self.samples.append((value, passed))

    def draw(self) -> tuple[list[Bin], list[str], bool]:
        """The bins, the labels at the axis's start, middle and end, and whether it is logarithmic."""
        low, high = min(self.samples)[0], max(self.samples)[0]
        if math.isclose(low, high):
            low, high = 0, 2 * high or 1
        log = low > 0 and high > low * LOG_SPREAD
        shares = (step / BINS for step in range(BINS + 1))
        edges = [low * (high / low) ** share if log else low + (high - low) * share for share in shares]
        bins = [Bin(f"{self.unit(edges[index])} to {self.unit(edges[index + 1])}") for index in range(BINS)]
        for value, passed in self.samples:
            found = bins[bisect_right(edges, value, 1, BINS) - 1]
            found.passed += passed
            found.failed += not passed
        return bins, [self.unit(edge) for edge in edges[:: BINS // 2]], log


class Plots:
    """Filled while the results stream past, so that they are read only once."""

    def __init__(self) -> None:
        self.cost = Histogram("Cost", figures.dollars, "cost unknown")
        self.latency = Histogram("Latency", figures.duration, "not measured")

    def add(self, result: CaseResult) -> None:
        self.cost.add(result.cost_usd, not result.has_failed)
        self.latency.why_missing = result.why_no_latency or self.latency.why_missing
        self.latency.add(None if result.why_no_latency else result.latency_ms, not result.has_failed)
