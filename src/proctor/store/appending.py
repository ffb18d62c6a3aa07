"""Writes and reads append-only files, whose writer may be killed at any moment."""

from collections.abc import Iterable, Iterator
from io import FileIO


def write_all(file: FileIO, data: bytes) -> None:
    """Unbuffered, so that a kill loses nothing. A full disk may take only a part."""
    while data:
        data = data[file.write(data) :]


def complete_lines(file: Iterable[bytes]) -> Iterator[bytes]:
    """A last line with no end was cut short, or is still being written."""
    for line in file:
        if not line.endswith(b"\n"):
            return
        yield line
