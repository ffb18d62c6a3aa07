"""The append-only file of results. Only offsets stay in memory, so a run can be far larger than that."""

from array import array
from collections.abc import Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import overload

import msgspec

from .._util.errors import ProctorError
from .._util.values import to_json
from ..model.case import TestCase
from ..model.result import CaseResult
from .results import ResultStore

_decode = msgspec.json.Decoder(CaseResult).decode


class StoredResults(Sequence[CaseResult]):
    def __init__(self, path: Path, offsets: Sequence[int]) -> None:
        self._path, self._offsets = path, offsets

    def __len__(self) -> int:
        return len(self._offsets)

    @overload
    def __getitem__(self, index: int) -> CaseResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[CaseResult]: ...
    def __getitem__(self, index: int | slice) -> CaseResult | list[CaseResult]:
        if isinstance(index, slice):
            return list(StoredResults(self._path, self._offsets[index]))
        return next(iter(StoredResults(self._path, [self._offsets[index]])))

    def __iter__(self) -> Iterator[CaseResult]:
        with self._path.open("rb") as file:
            for offset in self._offsets:
                file.seek(offset)
                yield _decode(file.readline())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} results in {self._path}>"


class ResultFile(ResultStore):
    """A later line replaces an earlier one for the same attempt. A last line with no end was torn, and is ignored."""

    def __init__(self, file: Path, cases: Sequence[TestCase], repeats: int) -> None:
        super().__init__(0)
        self.path = str(file.parent)
        self._path = file.absolute()
        self._offsets = array("q", [-1]) * (len(cases) * repeats)
        self._end = 0
        self._file: FileIO | None = None
        self._originals: dict[int, CaseResult] | None = None
        if file.stat().st_size:
            self._index({case.case_id: position * repeats for position, case in enumerate(cases)}, repeats)

    def keep_originals(self) -> None:
        """Hand back the results as they were added, with the agent's own objects in them."""
        self._originals = {}

    def add(self, slot: int, result: CaseResult) -> None:
        if self._file is None:
            self._file = FileIO(self._path, "a")
            self._file.truncate(self._end)
        line = unwritten = to_json(result.storable()) + b"\n"
        while unwritten:  # Unbuffered, so that a kill loses nothing. A full disk may take only a part.
            unwritten = unwritten[self._file.write(unwritten) :]
        self._register(slot, result, len(line))
        if self._originals is not None and not result.confirmation:
            self._originals[slot] = result

    def missing(self) -> Sequence[int]:
        return array("q", (slot for slot, offset in enumerate(self._offsets) if offset < 0))

    def results(self) -> Sequence[CaseResult]:
        if self._originals is not None:
            return [self._originals[slot] for slot in sorted(self._originals)]
        return StoredResults(self._path, array("q", (offset for offset in self._offsets if offset >= 0)))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _register(self, slot: int, result: CaseResult, size: int) -> None:
        if result.confirmation:
            self.confirmations.append(result)
        else:
            self._offsets[slot] = self._end
        self._end += size

    def _index(self, first_slots: dict[str, int], repeats: int) -> None:
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    return
                try:
                    result = _decode(line)
                    if result.case_id not in first_slots or not (result.confirmation or 0 <= result.repeat < repeats):
                        raise ValueError("it belongs to no attempt of this run")
                except (ValueError, msgspec.DecodeError) as error:
                    remedy = "Delete that line, and resume the run to replace it."
                    raise ProctorError(f"{self._path}, line {number}, is damaged: {error}. {remedy}") from None
                self._register(first_slots[result.case_id] + result.repeat, result, len(line))
