"""Pairs the cases of two runs. A case that was edited has no pair."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Raw, Struct, json

from .._util.errors import ProctorError
from ..model.case import TestCase
from ..model.comparison import Baseline, CaseRecord, read_record
from ..model.result import ERROR_STATUSES, CaseResult
from .chance import Tally


class Pair(NamedTuple):
    base: CaseRecord
    new: CaseRecord

    @property
    def id(self) -> str:
        return self.new.id

    @property
    def has_flipped(self) -> bool:
        return self.base.passes == self.base.attempts and not self.new.passes

    @property
    def never_passes(self) -> bool:
        return not (self.base.passes or self.new.passes or self.new.is_unrecorded)

    def tally_of_errors(self, confirmations: Sequence[CaseResult] = ()) -> Tally:
        """An attempt that did not end in an error counts as a pass."""
        base, new = self
        finished = tuple(result.status not in ERROR_STATUSES for result in confirmations)
        return Tally(base.attempts - base.errors, base.attempts, new.attempts - new.errors, new.attempts, finished)

    def tally(self, confirmations: Sequence[bool] = ()) -> Tally:
        return Tally(self.base.passes, self.base.attempts, self.new.passes, self.new.attempts, tuple(confirmations))


class Series:
    """One metric of the paired cases that have it in both runs, in the new run's order."""

    def __init__(self) -> None:
        self.base = array("d")
        self.new = array("d")
        self.balanced = array("d")
        """The differences over equally many attempts: the sign-flip test takes each to be as likely as its opposite."""
        self.categories: list[str] = []

    def add(self, category: str, base: list[float | None], new: list[float | None]) -> None:
        if len(base) == len(new) == 1:
            if base[0] is not None and new[0] is not None:
                self.append(category, base[0], new[0], new[0] - base[0])
            return
        old = [value for value in base if value is not None]
        now = [value for value in new if value is not None]
        if count := min(len(old), len(now)):
            self.append(
                category, sum(old) / len(old), sum(now) / len(now), (sum(now[:count]) - sum(old[:count])) / count
            )

    def by_category(self) -> dict[str, "Series"]:
        parts: dict[str, Series] = defaultdict(Series)
        for row in zip(self.categories, self.base, self.new, self.balanced, strict=True):
            parts[row[0]].append(*row)
        return parts

    def append(self, category: str, base: float, new: float, balanced: float) -> None:
        self.categories.append(category)
        self.base.append(base)
        self.new.append(new)
        self.balanced.append(balanced)


class Pairing:
    """Reads the new run's records once, and keeps only what a comparison reads, so that a large run stays small."""

    def __init__(self, base: Baseline, records: Iterable[CaseRecord]) -> None:
        self.pairs: list[Pair] = []
        """Leaves out most of those that passed every attempt in both runs. No test of a fall counts them."""
        self.failing: list[CaseRecord] = []
        """Of the new run, paired or not: each that failed an attempt."""
        self.series: dict[str, Series] = defaultdict(Series)
        self.added: list[str] = []
        self.edited: list[str] = []
        self._metric_names: set[tuple[str, ...]] = set()

        unpaired = _by_id(base)
        for new in records:
            has_failed = 0 in new.metrics["pass_rate"]
            if has_failed:
                self.failing.append(new)
            if (line := unpaired.pop(new.id, None)) is None:
                self.added.append(new.id)
            elif (old := read_record(line)).digest != new.digest:
                self.edited.append(new.id)
            else:
                self._add(old, new, has_failed)
        self.removed = list(unpaired)
        self.paired = len(self.series["pass_rate"].new)
        self.total = self.paired + len(self.added) + len(self.edited)
        """The new run's cases."""
        if not self.paired:
            raise _no_overlap(shares_an_id=bool(self.edited))

    def _add(self, base: CaseRecord, new: CaseRecord, has_failed: bool) -> None:
        category = sys.intern(new.category)
        for name, values in new.metrics.items():
            if name in base.metrics:
                self.series[name].add(category, base.metrics[name], values)
        names = (*base.metrics, *new.metrics)  # One pair with each set of scores shows how the runs were judged.
        if has_failed or 0 in base.metrics["pass_rate"] or new.starts or new.labels or names not in self._metric_names:
            self._metric_names.add(names)
            self.pairs.append(Pair(base, new))


def check_overlap(base: Baseline, cases: Iterable[TestCase]) -> None:
    lines = _by_id(base)
    shares_an_id = False
    for case in cases:
        if case.case_id in lines:
            if read_record(lines[case.case_id]).digest == case.digest():
                return
            shares_an_id = True
    raise _no_overlap(shares_an_id=shares_an_id)


def _no_overlap(*, shares_an_id: bool) -> ProctorError:
    problem = "Every case that the runs share has been edited" if shares_an_id else "The runs have no case in common"
    return ProctorError(f"{problem}, so they cannot be compared. Make a baseline from the same cases.")


class _Id(Struct, gc=False):
    id: str


def _by_id(base: Baseline) -> dict[str, Raw]:
    read_id = json.Decoder(_Id).decode
    return {read_id(line).id: line for line in base.cases}
