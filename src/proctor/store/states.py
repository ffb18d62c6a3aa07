"""The parts of a run's states, each stored once. A result holds their digests."""

import hashlib
import threading
from io import FileIO
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .._util.errors import ProctorError
from ..model.result import CaseResult
from .appending import complete_lines, write_all
from .layout import STATES

_DIGEST_SIZE = 8


class _Part(Struct, array_like=True):
    digest: str
    text: str


_decode = msgspec.json.Decoder(_Part).decode


class StateFile:
    """Append-only. A part is written before the result that needs it, and a last line with no end is ignored."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / STATES
        self._lock = threading.Lock()
        self._texts: dict[str, str] = {}
        self._end = 0

    def __reduce__(self) -> tuple[object, ...]:
        return StateFile, (self._path.parent,)

    def put(self, result: CaseResult) -> CaseResult:
        """Store the parts of a storable result's state, and return the result with digests in their place."""
        if not (result.state and result.state.parts):
            return result
        digests = tuple(map(_digest, result.state.parts))
        with self._lock:
            self._read_new_lines()
            new = {key: text for key, text in zip(digests, result.state.parts, strict=True) if key not in self._texts}
            if new:
                self._append(b"".join(msgspec.json.encode(_Part(*part)) + b"\n" for part in new.items()))
                self._texts |= new
        return replace(result, state=replace(result.state, parts=digests))

    def fill(self, result: CaseResult) -> CaseResult:
        """Undo `put`."""
        if not (result.state and result.state.parts):
            return result
        with self._lock:
            self._read_new_lines()
            try:
                parts = tuple(self._texts[digest] for digest in result.state.parts)
            except KeyError:
                problem = f"{self._path} lacks a part of the state of {result.case_id!r}."
                raise ProctorError(f"{problem} Restore the file, or run again.") from None
        return replace(result, state=replace(result.state, parts=parts))

    def _read_new_lines(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._end)
            for line in complete_lines(file):
                self._end += len(line)
                try:
                    part = _decode(line)
                except (msgspec.DecodeError, UnicodeError):  # It is reported if a result needs it.
                    continue
                if _digest(part.text) == part.digest:
                    self._texts[part.digest] = part.text

    def _append(self, lines: bytes) -> None:
        with FileIO(self._path, "a") as file:
            file.truncate(self._end)
            write_all(file, lines)
        self._end += len(lines)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_SIZE).hexdigest()
