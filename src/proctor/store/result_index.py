"""Where each case's results are in a run folder, so that a few can be read without the others."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.errors import ProctorError
from ..model.result import CaseResult, Status
from .results_file import StoredResults, damaged_line

_BUFFER = 4 << 20
"""Each read lets another thread run for a while, so there had better be few."""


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
    """Reads the file as `ResultFile` does: a later line replaces an earlier one, and a torn last line is ignored."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "results.jsonl"
        self.attempts: dict[str, list[IndexedResult]] = {}
        """By case id, in the order of their repeats."""
        self.confirmations: dict[str, list[IndexedResult]] = {}
        self.end = 0
        """Where the next result will be."""
        try:
            with self._path.open("rb", _BUFFER) as file:
                self._add_all(file)
        except OSError as error:
            raise ProctorError(f"The results of {folder} cannot be read: {error.strerror}.") from None

    def read(self, wanted: Iterable[IndexedResult]) -> Sequence[CaseResult]:
        return StoredResults(self._path, [each.offset for each in wanted], {})

    def _add_all(self, lines: Iterable[bytes]) -> None:
        for number, line in enumerate(lines, 1):
            if not line.endswith(b"\n"):
                return
            try:
                result = _decode(line)
            except (ValueError, msgspec.DecodeError) as error:
                raise damaged_line(self._path, number, error) from None
            result.offset = self.end
            self.end += len(line)
            by_case = self.confirmations if result.confirmation else self.attempts
            earlier = by_case.setdefault(result.case_id, [])
            if earlier and earlier[-1].repeat >= result.repeat:
                by_repeat = {each.repeat: each for each in (*earlier, result)}
                earlier[:] = (by_repeat[repeat] for repeat in sorted(by_repeat))
            else:
                earlier.append(result)
