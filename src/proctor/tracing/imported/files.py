"""The records in JSON Lines, a JSON array or a single JSON value, one at a time, however large the file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from ..._util.errors import ProctorError
from ...datasets.files import open_unicode
from .messages import role_of

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_CHUNK = 1 << 18
_NOT_SPACE = re.compile(r"\S")
_decode = json.JSONDecoder().raw_decode


def files_in(source: Path) -> tuple[list[Path], list[Path]]:
    """Those to read, and a folder's other files."""
    if not source.is_dir():
        if not source.exists():
            raise ProctorError(f"There is no {source}. Give a file, a folder, or langsmith://PROJECT.")
        return [source], []
    found = (path for path in sorted(source.rglob("*")) if path.is_file())
    visible = [path for path in found if not any(part.startswith(".") for part in path.relative_to(source).parts)]
    chosen = [path for path in visible if path.suffix.lower() in _SUFFIXES]
    return chosen, [path for path in visible if path.suffix.lower() not in _SUFFIXES]


def records_in(path: Path) -> Iterator[tuple[int, Any]]:
    """Each after the line on which it begins. An array of messages is one record."""
    text = None
    try:
        with open_unicode(path) as file:
            text = _Text(file)
            while first := text.next_character():
                if first == "[" and not text.starts_with_message():
                    yield from _items(text)
                else:
                    yield text.line, text.take_value()
    except OSError as error:
        raise ProctorError(f"{path} cannot be read: {error.strerror or error}.") from None
    except UnicodeError:
        raise ProctorError(f"{path}, line {_first_undecodable(path)}: this is not UTF-8 text, or is cut off.") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting") if hasattr(error, "msg") else error
        where = f"{path}, line {text.line if text else 1}"
        raise ProctorError(
            f"{where}: what begins here is cut off, or is not JSON ({reason}). Mend or remove it."
        ) from None


def _items(text: "_Text") -> Iterator[tuple[int, Any]]:
    text.advance()
    while text.next_character() != "]":
        yield text.line, text.take_value()
        if text.next_character() == ",":
            text.advance()
        elif text.next_character() != "]":
            raise ValueError("the array does not end")
    text.advance()


def _first_undecodable(path: Path) -> int:
    with path.open(encoding="utf-8", errors="replace") as lines:
        return next((number for number, line in enumerate(lines, 1) if "\ufffd" in line), 1)


class _Text:
    def __init__(self, file: TextIO) -> None:
        self.line = 1
        self._file = file
        self._buffer = ""
        self._at = 0

    def advance(self, count: int = 1) -> None:
        self.line += self._buffer.count("\n", self._at, self._at + count)
        self._at += count

    def next_character(self) -> str:
        """Move on to the next one that is not a space. Empty at the end."""
        offset = self._skip_space(0)
        if offset is None:
            return ""
        self.advance(offset)
        return self._buffer[self._at]

    def take_value(self) -> Any:
        value, length = self._value(0)
        self.advance(length)
        return value

    def starts_with_message(self) -> bool:
        """Of the array that opens here. If its first item is broken, reading the items tells of that."""
        try:
            return role_of(self._value(self._skip_space(1) or 1)[0]) is not None
        except json.JSONDecodeError:
            return False

    def _skip_space(self, offset: int) -> int | None:
        while not (found := _NOT_SPACE.search(self._buffer, self._at + offset)):
            if not self._read_more():
                return None
        return found.start() - self._at

    def _value(self, offset: int) -> tuple[Any, int]:
        while True:
            try:
                value, end = _decode(self._buffer, self._at + offset)
            except json.JSONDecodeError as error:
                # No token spans lines, so more text cannot mend an error that has a line break after it.
                if "\n" in self._buffer[error.pos :] or not self._read_more():
                    raise
            else:
                return value, end - self._at

    def _read_more(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self._buffer) - self._at))
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
