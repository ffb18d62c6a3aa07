"""Tells whether a case that has just failed needs another attempt, before the rest of the run is known."""

from collections.abc import Iterable, Sequence

from ..model.comparison import CaseRecord
from ..model.result import CaseResult
from . import chance
from .findings import broke_under_recording
from .pairs import Pair

_ENOUGH_BROKEN = 5
"""Then the run fails whatever the other cases show. Fewer could yet be put down to chance."""


class EarlyDoubts:
    """It takes each case that it has not been told of to go as in the baseline. It decides no verdict."""

    def __init__(self, base: Iterable[CaseRecord], *, counts_errors: bool) -> None:
        self._base = {record.id: record for record in base}
        self._counts_errors = counts_errors
        self._passes: dict[str, chance.Tally] = {}
        self._errors: dict[str, chance.Tally] = {}
        self._has_regressed = False
        for record in self._base.values():
            self._note(Pair(record, record), ())

    def needs_attempt(self, new: CaseRecord, confirmations: Sequence[CaseResult]) -> bool:
        base = self._base.get(new.id)
        if self._has_regressed or base is None or base.digest != new.digest:
            return False
        pair = Pair(base, new)
        self._note(pair, confirmations)
        tallies = self._errors if new.id in self._errors else self._passes
        broken = chance.broken_cases(tallies.values())
        self._has_regressed = broke_under_recording(pair) or broken.total() >= _ENOUGH_BROKEN
        return not self._has_regressed and tallies[new.id] not in broken and chance.is_suspect(tallies[new.id])

    def _note(self, pair: Pair, confirmations: Sequence[CaseResult]) -> None:
        self._passes[pair.id] = pair.tally([result.passed for result in confirmations])
        if self._counts_errors and pair.never_passes:
            self._errors[pair.id] = pair.tally_of_errors(confirmations)
        else:
            self._errors.pop(pair.id, None)
