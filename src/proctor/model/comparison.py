"""A run boiled down to what a comparison needs, and the comparison itself."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive"]


class CaseRecord(Struct, omit_defaults=True):
    """How one case went in one run."""

    id: str
    digest: str
    category: str = "default"
    metrics: dict[str, list[float | None]] = {}
    """A value per attempt, or None: `pass_rate`, `steps`, `tokens`, `cost_usd`, `latency_ms`, `score:*`."""
    outline: list[str] = []
    """The steps of a typical attempt, one line each, ending with its answer."""

    @property
    def attempts(self) -> int:
        return len(self.metrics["pass_rate"])

    @property
    def passes(self) -> int:
        return self.metrics["pass_rate"].count(1)


class Baseline(Struct):
    cases: list[CaseRecord]


class Change(Struct):
    """The mean of one metric over the cases that have it in both runs."""

    base: float
    new: float
    interval: tuple[float, float] | None
    """95%, for the difference. None with a single case."""
    p_value: float
    cases: int

    @property
    def difference(self) -> float:
        return self.new - self.base


class Flip(Struct):
    """A case that passed every baseline attempt and no new one."""

    case_id: str
    base_attempts: int
    failures: int
    """In a row, confirmations included."""
    needed: int
    """The failures in a row that rule out chance."""
    base_outline: list[str]
    new_outline: list[str]
    parts_at: int | None
    """The index of the first step at which the outlines differ; None if they are the same."""

    @property
    def confirmed(self) -> bool:
        return self.failures >= self.needed


class Comparison(Struct):
    verdict: Verdict
    explanation: str
    """One or two sentences on why, and for `inconclusive` how to settle it."""
    changes: dict[str, Change]
    """By metric: `pass_rate`, `score:NAME`, `steps`, `tokens`, `cost_usd`, `latency_ms`."""
    by_category: dict[str, dict[str, Change]]
    broke: list[str]
    """Ids of the cases that passed every baseline attempt and no new one. `flips` has the details."""
    flips: list[Flip]
    fixed: list[str]
    flaky: list[str]
    added: list[str]
    removed: list[str]
    edited: list[str]
    """Same id, other input or checks. They are left out of the statistics."""
    confirmation_attempts: int = 0
