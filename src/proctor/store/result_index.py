"""Where each case's results are in a run folder, so that a few can be read without the others."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.errors import ProctorError
from ..model.result import CaseResult, Status
from .atomic import write_atomically
from .layout import RESULTS
from .results_file import StoredResults, scan

_SAVED = "index.json"
_WORTH_SAVING = 50_000_000
"""Fewer bytes of results than this are scanned in a moment."""


class IndexedResult(Struct, gc=False, omit_defaults=True):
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


class _Saved(Struct):
    stamp: tuple[int, int]
    """The size and time of the results file. An edit could move its lines and leave its size as it was."""
    attempts: dict[str, list[IndexedResult]]
    confirmations: dict[str, list[IndexedResult]]
    end: int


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
            stat = self._path.stat()
            self.stamp = stat.st_size, stat.st_mtime_ns
            if not self._load():
                self._scan()
        except OSError as error:
            raise ProctorError(f"The results of {folder} cannot be read: {error.strerror}.") from None

    @classmethod
    def save_if_large(cls, folder: Path) -> None:
        with contextlib.suppress(OSError, ProctorError):  # It only saves time.
            if (folder / RESULTS).stat().st_size >= _WORTH_SAVING:
                index = cls(folder)
                saved = _Saved(index.stamp, index.attempts, index.confirmations, index.end)
                write_atomically(folder / _SAVED, [msgspec.json.encode(saved)])

    def read(self, wanted: Iterable[IndexedResult]) -> Sequence[CaseResult]:
        return StoredResults(self._path, [each.offset for each in wanted], {})

    def _load(self) -> bool:
        try:
            saved = msgspec.json.decode(self._path.with_name(_SAVED).read_bytes(), type=_Saved)
        except (OSError, ValueError):
            return False
        if saved.stamp == self.stamp:
            self.attempts, self.confirmations, self.end = saved.attempts, saved.confirmations, saved.end
        return saved.stamp == self.stamp

    def _scan(self) -> None:
        for result, size in scan(self._path, _decode):
            result.offset = self.end
            self.end += size
            self._add(result)

    def _add(self, result: IndexedResult) -> None:
        by_case = self.confirmations if result.confirmation else self.attempts
        earlier = by_case.setdefault(result.case_id, [])
        if earlier and earlier[-1].repeat >= result.repeat:
            by_repeat = {each.repeat: each for each in (*earlier, result)}
            earlier[:] = (by_repeat[repeat] for repeat in sorted(by_repeat))
        else:
            earlier.append(result)
