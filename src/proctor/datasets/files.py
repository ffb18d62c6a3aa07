"""Opening a file: how large it may be, its encoding, and what to say when it cannot be read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .._util.errors import ProctorError

MAX_MEGABYTES = 512


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Checks that `path` is a file within the size limit, and words any failure to read it."""
    try:
        if not path.is_file():
            problem = "this is not a file" if path.exists() else "there is no such file"
            raise ProctorError(f"{path}: {problem}. Give the path of a dataset or a suite.")
        check_size(path, path.stat().st_size)
        yield
    except OSError as error:
        raise ProctorError(f"{path} cannot be read: {error.strerror or error}.") from None
    except UnicodeError:
        raise _not_text(path) from None


def check_size(path: Path, size: int, limit: int = MAX_MEGABYTES) -> None:
    if size > limit * 2**20:
        raise ProctorError(f"{path} holds {size / 2**20:,.0f} MB, and the limit is {limit} MB. Split it into parts.")


def open_unicode(path: Path) -> TextIO:
    """For JSON and YAML, whose standards allow UTF-8, UTF-16 and UTF-32 only."""
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)))


def open_any_encoding(path: Path) -> TextIO:
    """For CSV, which spreadsheets save in the local code page."""
    import chardet

    data = path.read_bytes()
    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) + 1)
    if found["encoding"] is None:
        raise _not_text(path)
    return path.open(encoding=found["encoding"], newline="")


def _not_text(path: Path) -> ProctorError:
    return ProctorError(f"{path} is not text in an encoding that can be read. Save it as UTF-8.")
