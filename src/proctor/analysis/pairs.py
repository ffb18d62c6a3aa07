"""Pairs the cases of two runs. A case that was edited has no pair."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._util.errors import ProctorError
from ..model.comparison import Baseline, CaseRecord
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

    def tally(self, confirmations: Sequence[bool] = ()) -> Tally:
        return Tally(self.base.passes, self.base.attempts, self.new.passes, self.new.attempts, tuple(confirmations))


def pair_cases(base: Baseline, new: Baseline) -> list[Pair]:
    check_overlap(base, ((record.id, record.digest) for record in new.cases))
    before = {(record.id, record.digest): record for record in base.cases}
    return [Pair(old, record) for record in new.cases if (old := before.get((record.id, record.digest)))]


def check_overlap(base: Baseline, digests: Iterable[tuple[str, str]]) -> None:
    """`digests` are the new cases' ids and digests."""
    before = {record.id: record.digest for record in base.cases}
    shares_an_id = False
    for case_id, digest in digests:
        if before.get(case_id) == digest:
            return
        shares_an_id = shares_an_id or case_id in before
    problem = "Every case that the runs share has been edited" if shares_an_id else "The runs have no case in common"
    raise ProctorError(f"{problem}, so they cannot be compared. Make a baseline from the same cases.")
