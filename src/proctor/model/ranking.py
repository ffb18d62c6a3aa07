"""Several variants of an agent, side by side."""

from dataclasses import dataclass, field

from msgspec import Struct

from .report import Report, Summary


class Defeat(Struct):
    """How a variant was shown to be worse than another. Both rates are of the same cases."""

    by: str
    cases: int
    rate: float
    other_rate: float
    p_value: float | None = None
    """Corrected for the number of pairs. None in a race."""


@dataclass(repr=False)
class Standings:
    """Everything that a format of a ranking reads."""

    name: str
    reports: dict[str, Report]
    """Each variant's own run, best first. Their figures may be of different cases: compare `summaries`."""
    summaries: dict[str, Summary]
    """Of the same `cases`, best first. A variant that a race dropped before the last of them has none."""
    cases: int
    worse: dict[str, Defeat]
    metrics: dict[str, dict[str, float | None]]
    """By variant, the run metrics of those whose run is exactly the compared cases."""
    undecided: dict[str, str]
    """The leaders whose place hangs on attempts that got no verdict, each with the first such error."""
    more_cases: int | None
    """About how many would part the first two leaders. None if there is a winner, or their rates are equal."""
    is_race: bool
    partial: bool
    """It ended before every case had run, or before its race was decided."""
    notes: list[str]
    path: str | None = None
    stopped: str | None = None
    unfit: dict[str, list[str]] = field(default_factory=dict)
    """The leaders that fail the gate, and why."""
    gate_failures: list[str] = field(default_factory=list)
    exit_code: int = 0

    @property
    def leaders(self) -> list[str]:
        """The names that were not shown to be worse than another, best first. None leads if none passed a case."""
        if self.cases and not any(summary.overall_pass_rate for summary in self.summaries.values()):
            return []
        return [name for name in self.reports if name not in self.worse]

    @property
    def winner(self) -> str | None:
        return self.leaders[0] if len(self.leaders) == 1 else None

    @property
    def fit(self) -> list[str]:
        """The leaders that fail no gate. One that was given none may still have failed cases."""
        return [name for name in self.leaders if name not in self.unfit]

    @property
    def costs(self) -> dict[str, float]:
        """The mean cost of an attempt, where it is known. An estimate is at made-up rates, so it ranks nothing."""
        return {
            name: round(summary.total_cost_usd / summary.attempts, 12)
            for name, summary in self.summaries.items()
            if summary.attempts and not (summary.unpriced_calls or summary.estimated_calls)
        }

    @property
    def cheapest(self) -> str | None:
        """Of `fit`, the one with the lowest cost per passed case. None if that is shared, or any cost is unknown."""
        if self.undecided or set(self.fit) - self.costs.keys():
            return None
        per_pass = {name: self.summaries[name].cost_per_passed_case_usd for name in self.fit}
        costs = sorted((round(cost, 12), name) for name, cost in per_pass.items() if cost is not None)
        if not costs or (len(costs) > 1 and costs[0][0] == costs[1][0]):
            return None
        return costs[0][1]

    @property
    def frontier(self) -> list[str]:
        """The variants of known cost that no other beats on both cost and pass rate, cheapest first."""
        points = sorted((cost, -self.summaries[name].overall_pass_rate, name) for name, cost in self.costs.items())
        return [
            point[2] for point in points if not any(other[:2] < point[:2] and other[1] <= point[1] for other in points)
        ]

    @property
    def attempts(self) -> int:
        return sum(report.attempts for report in self.reports.values())

    @property
    def attempts_saved(self) -> int:
        """Those that a race had no need of."""
        unneeded = self.worse if self.partial else self.reports
        return sum(self.reports[name].missing_attempts for name in unneeded) if self.is_race else 0
