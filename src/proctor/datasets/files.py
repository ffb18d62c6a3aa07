"""Opening a file: how large it may be, its encoding, and what to say when it cannot be read."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .._util.errors import ProctorError
from .._util.values import show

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


def open_any_encoding(path: Path, encoding: str | None = None) -> TextIO:
    """For CSV, which spreadsheets save in the local code page."""
    if encoding is not None:
        return path.open(encoding=_codec(encoding), newline="")
    import chardet

    data = path.read_bytes()
    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) + 1)
    if found["encoding"] is None:
        raise _not_text(path)
    return path.open(encoding=found["encoding"], newline="")


def _codec(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise ProctorError(f"{encoding!r} is not an encoding. Name one such as cp1252, cp932 or utf-8.") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def code_page_note(path: Path, encoding: str) -> str | None:
    """A few bytes fit many code pages, so the user is shown a word by which to judge the guess."""
    if codecs.lookup(encoding).name.startswith(("utf", "ascii")):
        return None
    with path.open(encoding=encoding) as lines:
        words = (word for line in lines if not line.isascii() for word in re.split(r'[\s,;|"]', line, flags=re.ASCII))
        word = next((word for word in words if not word.isascii()), None)
    return word and (
        f"{path.name} is not Unicode, and was read as {encoding}, which gives {show(word[:40])}. "
        "If that is wrong, set `encoding` (--encoding), or save the file as UTF-8."
    )


def check_not_fenced(path: Path, lines: Iterable[str]) -> None:
    for number, line in enumerate(lines, 1):
        if line.lstrip("\ufeff ").startswith("```"):
            raise ProctorError(f"{path}, line {number}: this is a Markdown fence. Remove both ``` lines.")


def _not_text(path: Path) -> ProctorError:
    return ProctorError(f"{path} is not text in an encoding that can be read. Save it as UTF-8.")
