"""What each scorer, fixture and mock has read in this process. A cache may keep it from reading that again."""

import os
from collections.abc import Iterable, Iterator
from types import CodeType

from ...model.result import Read, Reader
from ..data_files import digest_of_file
from .digests import digest_of_scalar
from .files import ABSENT

_MAX_FUNCTIONS = 256

_remembered: dict[int, tuple[CodeType, dict[str, Read]]] = {}
"""By the id of a function's code, since that of two can be equal, and then by an absolute path or `$VARIABLE`."""


def remember(function: CodeType, source: str, read: Read) -> None:
    if not read.digest:
        forget(source)
        return
    if len(_remembered) >= _MAX_FUNCTIONS and id(function) not in _remembered:
        _remembered.pop(next(iter(_remembered)), None)
    _remembered.setdefault(id(function), (function, {}))[1][source] = read


def forget(source: str) -> None:
    for _, reads in list(_remembered.values()):
        reads.pop(source, None)


def read_earlier_by(functions: Iterable[CodeType], reader: Reader) -> Iterator[Read]:
    """If one has changed since, the function may use either version. It then gets a digest that is neither's."""
    for function in functions:
        _, reads = _remembered.get(id(function), (function, {}))
        for source, read in list(reads.items()):
            yield Read(reader, read.name, read.digest if _digest_of(source) == read.digest else "stale")


def _digest_of(source: str) -> str | None:
    if source.startswith("$"):
        return digest_of_scalar(source[1:], os.environ.get(source[1:]))
    return digest_of_file(source) or ABSENT
