"""Where each case's results are in a run folder, so that a few can be read without the others."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.errors import ProctorError
from ..model.result import CaseResult, Status
from .layout import RESULTS
from .results_file import StoredResults, scan


class IndexedResult(Struct, gc=False):
    """The little that is decoded of a line. The rest, its trace above all, is skipped."""

    case_id: str
    passed: bool
    status: Status = "passed"
    repeat: int = 0
    confirmation: bool = False
    offset: int = 0

    @property
    def has_failed(self) -> bool:
        return not self.passed and self.status != "collected"


_decode = msgspec.json.Decoder(IndexedResult).decode


class ResultIndex:
    """Unlike `ResultFile`, it needs no cases and skips the traces. A later line replaces an earlier one."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / RESULTS
        self.attempts: dict[str, list[IndexedResult]] = {}
        """By case id, in the order of their repeats."""
        self.confirmations: dict[str, list[IndexedResult]] = {}
        self.end = 0
        """Where the next result will be."""
        try:
            for result, size in scan(self._path, _decode):
                result.offset = self.end
                self.end += size
                self._add(result)
        except OSError as error:
            raise ProctorError(f"The results of {folder} cannot be read: {error.strerror}.") from None

    def read(self, wanted: Iterable[IndexedResult]) -> Sequence[CaseResult]:
        return StoredResults(self._path, [each.offset for each in wanted], {})

    def _add(self, result: IndexedResult) -> None:
        by_case = self.confirmations if result.confirmation else self.attempts
        earlier = by_case.setdefault(result.case_id, [])
        if earlier and earlier[-1].repeat >= result.repeat:
            by_repeat = {each.repeat: each for each in (*earlier, result)}
            earlier[:] = (by_repeat[repeat] for repeat in sorted(by_repeat))
        else:
            earlier.append(result)
