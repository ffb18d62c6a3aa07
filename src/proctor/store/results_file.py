"""The append-only file of results. Only offsets stay in memory, so a run can be far larger than that.

A result with a long trace or conversation is kept in `long_results`. Its line has the verdict and that place.
"""

import itertools
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .._util import secrets
from .._util.errors import ProctorError
from .._util.values import as_text, shorten, to_json
from ..model.case import TestCase
from ..model.result import CaseResult
from ..model.shared_values import is_json
from ..model.trace import Trace
from .appending import complete_lines, write_all
from .layout import LONG_RESULTS, STATES
from .long_results import LongResultReader, LongResultWriter, Place
from .results import ResultStore
from .states import StateFile

T = TypeVar("T")

MAX_LINE = 16_000
_MAX_BRIEF_ANSWER = 1_000
_SCAN_BUFFER = 4 << 20
"""Large, because each read gives up the GIL, and a busy thread is slow to give it back."""


class _Brief(Struct):
    """What is read from the line of a long result."""

    case_id: str
    trace: Place
    repeat: int = 0
    confirmation: bool = False


class _Answers(NamedTuple):
    actual_output: object
    conversation: tuple[tuple[Any, Any], ...]


_decode_whole = msgspec.json.Decoder(CaseResult).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_brief = msgspec.json.Decoder(_Brief).decode


class StoredResults(Sequence[CaseResult]):
    """`objects` are the answers that the file has only a plain form of, by offset."""

    def __init__(self, path: Path, offsets: Sequence[int], objects: Mapping[int, _Answers]) -> None:
        self._path, self._offsets, self._objects = path, offsets, objects
        self._long = _long_reader(path)
        self._states = StateFile(path.parent)

    def __len__(self) -> int:
        return len(self._offsets)

    @overload
    def __getitem__(self, index: int) -> CaseResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[CaseResult]: ...
    def __getitem__(self, index: int | slice) -> CaseResult | list[CaseResult]:
        if isinstance(index, slice):
            return list(self._read(self._offsets[index], self._long))
        return next(self._read([self._offsets[index]], self._long))

    def __iter__(self) -> Iterator[CaseResult]:
        return self._read(self._offsets, _long_reader(self._path))

    def __add__(self, other: Sequence[CaseResult]) -> list[CaseResult]:
        return [*self, *other]

    def __radd__(self, other: Sequence[CaseResult]) -> list[CaseResult]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} results in {self._path}>"

    def with_traces(self, traces: Mapping[int, bytes]) -> Iterator[CaseResult]:
        """`traces` are JSON, by offset. A long result that has one there is read from its line alone."""
        return self._read(self._offsets, _long_reader(self._path), traces)

    def _read(
        self, offsets: Sequence[int], long: LongResultReader, traces: Mapping[int, bytes] | None = None
    ) -> Iterator[CaseResult]:
        with self._open() as file:
            for offset in offsets:
                file.seek(offset)
                line = file.readline()
                try:
                    result = _decode(_with_trace(line, traces[offset]) if traces and offset in traces else line)
                except msgspec.DecodeError:
                    raise ProctorError(f"{self._path} has changed since it was opened. Load the run again.") from None
                if isinstance(result, _Brief):
                    result = _read_long(result, long, self._path)
                if offset in self._objects:
                    result.actual_output, result.conversation = self._objects[offset]
                yield self._states.fill(result) if result.state else result

    def _open(self) -> BufferedReader:
        try:
            return self._path.open("rb")
        except OSError as error:
            remedy = "A report reads its results from its run folder, so keep that while you use the report."
            raise ProctorError(f"Cannot read {self._path}: {error.strerror}. {remedy}") from None


class ResultFile(ResultStore):
    """A later line replaces an earlier one for the same attempt. A last line with no end was torn, and is ignored."""

    def __init__(self, file: Path, cases: Iterable[TestCase], repeats: int) -> None:
        super().__init__(0)
        self.path = str(file.parent)
        self._path = file.absolute()
        ids = [case.case_id for case in cases]
        self._offsets = array("q", [-1]) * (len(ids) * repeats)
        self._end = 0
        self._file: FileIO | None = None
        self._long = LongResultWriter(self._path.with_name(LONG_RESULTS))
        self._states = StateFile(self._path.parent)
        self._keeps_objects = False
        self._objects: dict[int, _Answers] = {}
        self._notes: dict[int, bytes] = {}
        """By offset, for each long result that was added here, a trace that has only its notes."""
        self._first_secrets: object = None
        """Those that were known when the first result was written."""
        if file.stat().st_size:
            self._index({case_id: position * repeats for position, case_id in enumerate(ids)}, repeats)
            self._first_secrets = secrets.known()

    @property
    def size(self) -> int:
        """In bytes, and so where the next line begins."""
        return self._end

    def keep_objects(self) -> None:
        """Hand back an answer that JSON would change, such as a pydantic model, as the agent's own object."""
        self._keeps_objects = True

    def add(self, slot: int, result: CaseResult) -> None:
        if self._file is None:
            self._file = FileIO(self._path, "a")
            self._file.truncate(self._end)
        if not self._end:
            self._first_secrets = secrets.known()
        stored = result.storable()
        if stored.state:
            stored = self._states.put(stored)
        line, notes = to_json(stored) + b"\n", None
        if len(line) > MAX_LINE and (stored.trace.spans or stored.trace.values or stored.conversation or stored.state):
            line = _brief_line(stored, self._long.add(line))  # In this order, so that no line points at nothing.
            notes = to_json(Trace(notes=stored.trace.notes))
        write_all(self._file, line)
        if notes:
            self._notes[self._end] = notes
        if result.confirmation:
            self.confirmations.append(result)
        else:
            self._offsets[slot] = self._end
            if self._keeps_objects and stored is not result and _has_objects(result):
                self._objects[self._end] = _Answers(result.actual_output, result.conversation)
        self._end += len(line)

    def append(self, result: CaseResult) -> None:
        """For a case that was not known when the file was opened."""
        self._offsets.append(-1)
        self.add(len(self._offsets) - 1, result)

    def missing(self) -> Sequence[int]:
        return array("q", (slot for slot, offset in enumerate(self._offsets) if offset < 0))

    def results(self) -> StoredResults:
        offsets = array("q", (offset for offset in self._offsets if offset >= 0))
        return StoredResults(self._path, offsets, self._objects)

    def summaries(self) -> Iterable[CaseResult]:
        return self.results().with_traces(self._notes)

    def close(self) -> None:
        self._long.close()
        if self._file:
            self._file.close()

    def mask_again(self) -> None:
        """After `close`. A key that was first loaded during the run may be in those that came before it."""
        if not self._end or self._first_secrets is secrets.known():
            return
        slots = [slot for slot, offset in enumerate(self._offsets) if offset >= 0]
        stored = StoredResults(self._path, [self._offsets[slot] for slot in slots], {})
        if not any(map(_holds_a_secret, itertools.chain(stored, self.confirmations))):
            return
        offsets = self._offsets[:]
        with tempfile.TemporaryDirectory(dir=self._path.parent) as draft:
            Path(draft, self._path.name).touch()
            masked = ResultFile(Path(draft, self._path.name), (), 1)
            try:
                for slot, result in zip(slots, stored, strict=True):
                    offsets[slot] = masked.size
                    masked.append(result)
                for result in self.confirmations:
                    masked.append(result)
            finally:
                masked.close()
            for name in (STATES, LONG_RESULTS, self._path.name):
                if Path(draft, name).exists():
                    Path(draft, name).replace(self._path.with_name(name))
                else:
                    self._path.with_name(name).unlink(missing_ok=True)
        moved = dict(zip(self._offsets, offsets, strict=True))
        self._objects = {moved[offset]: answers for offset, answers in self._objects.items() if offset in moved}
        self._offsets = offsets
        self._notes.clear()

    def _index(self, first_slots: dict[str, int], repeats: int) -> None:
        def decode(line: bytes) -> CaseResult | _Brief:
            result = _decode(line)
            if result.case_id not in first_slots or not (result.confirmation or 0 <= result.repeat < repeats):
                raise ValueError("it belongs to no attempt of this run")
            return result

        long = _long_reader(self._path)
        for result, size in scan(self._path, decode):
            if isinstance(result, _Brief):
                self._long.end = max(self._long.end, result.trace.end)
            if not result.confirmation:
                self._offsets[first_slots[result.case_id] + result.repeat] = self._end
            elif isinstance(result, _Brief):
                self.confirmations.append(self._states.fill(_read_long(result, long, self._path)))
            else:
                self.confirmations.append(self._states.fill(result))
            self._end += size


def scan(path: Path, decode: Callable[[bytes], T]) -> Iterator[tuple[T, int]]:
    """Each line of a file of results, decoded, with its size in bytes."""
    with path.open("rb", _SCAN_BUFFER) as file:
        for number, line in enumerate(complete_lines(file), 1):
            try:
                result = decode(line)
            except (ValueError, msgspec.DecodeError) as error:
                remedy = "Delete that line, and resume the run to replace it."
                raise ProctorError(f"{path}, line {number}, is damaged: {error}. {remedy}") from None
            yield result, len(line)


def _holds_a_secret(result: CaseResult) -> bool:
    return secrets.found_in(repr(msgspec.to_builtins(result.storable())).encode())


def _has_objects(result: CaseResult) -> bool:
    return not is_json([result.actual_output, *itertools.chain(*result.conversation)])


def _brief_line(result: CaseResult, place: Place) -> bytes:
    answer = result.actual_output
    if len(text := as_text(answer)) > _MAX_BRIEF_ANSWER:
        answer = shorten(text, _MAX_BRIEF_ANSWER)
    return to_json(replace(result, actual_output=answer, conversation=(), trace=place, state=None)) + b"\n"


def _with_trace(line: bytes, trace: bytes) -> bytes:
    return msgspec.json.encode(_decode_fields(line) | {"trace": msgspec.Raw(trace)})


def _decode(line: bytes) -> CaseResult | _Brief:
    try:
        return _decode_whole(line)
    except msgspec.ValidationError as error:
        try:
            return _decode_brief(line)
        except msgspec.ValidationError:
            raise error from None


def _long_reader(results: Path) -> LongResultReader:
    return LongResultReader(results.with_name(LONG_RESULTS))


def _read_long(brief: _Brief, long: LongResultReader, results: Path) -> CaseResult:
    try:
        return _decode_whole(long.read(brief.trace))
    except (ValueError, msgspec.DecodeError) as error:
        raise ProctorError(
            f"{results.with_name(LONG_RESULTS)} is damaged at the result of {brief.case_id!r}: {error}. Restore it, or "
            f"delete these lines of {results.name} and resume the run to replace them: {_ranges(_lost_lines(results))}."
        ) from None


def _lost_lines(results: Path) -> Iterator[int]:
    """Damage to one result may reach those after it in its frame."""
    long = _long_reader(results)
    with results.open("rb") as file:
        for number, line in enumerate(complete_lines(file), 1):
            try:
                if isinstance(brief := _decode(line), _Brief):
                    long.read(brief.trace)
            except (ValueError, msgspec.DecodeError):
                yield number


def _ranges(numbers: Iterator[int]) -> str:
    """`1-3, 7`"""
    parts = []
    for _, group in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        parts.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ", ".join(parts)
