"""JSON values as pieces that are named by their content, so that a recording holds each long text once."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import msgspec

from .._util import secrets
from .._util.values import scrub

# These three are part of the format, since the name of a value depends on them.
NAME_LENGTH = 20
_LONG = 400
_REFERENCE = "\0"

_PROBE = 64


class Split(NamedTuple):
    name: str
    pieces: dict[str, bytes]
    """The value's long texts, and then its JSON with references in their place."""


class Overlap(NamedTuple):
    """`size` bytes at `at` in a piece are those at `start` in the piece `base`."""

    size: int
    at: int
    base: str
    start: int


def name_of(piece: bytes) -> str:
    return hashlib.blake2b(piece, digest_size=NAME_LENGTH // 2).hexdigest()


def split_scrubbed(value: object, order: Literal["sorted"] | None = None) -> Split:
    """For any plain data. Most needs no scrubbing, and its pieces show that sooner than a visit to each text."""
    with contextlib.suppress(UnicodeEncodeError):
        as_it_is = split(value, order)
        if not any(map(secrets.may_be_in, as_it_is.pieces.values())):
            return as_it_is
    return split(scrub(value), order)


def split(value: object, order: Literal["sorted"] | None = None) -> Split:
    """`value` is plain data that has been scrubbed."""
    pieces: dict[str, bytes] = {}

    def add(piece: bytes) -> str:
        name = name_of(piece)
        pieces[name] = piece
        return name

    def refer(text: str) -> str:
        return _REFERENCE + add(text.encode()) if len(text) >= _LONG or text.startswith(_REFERENCE) else text

    return Split(add(msgspec.json.encode(_map_texts(value, refer), order=order)), pieces)


def join(name: str, read: Callable[[str], bytes]) -> Any:
    def resolve(text: str) -> str:
        return read(text[1:]).decode() if text.startswith(_REFERENCE) else text

    return _map_texts(msgspec.json.decode(read(name)), resolve)


def _map_texts(value: object, change: Callable[[str], str]) -> object:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return value


def is_long(piece: bytes) -> bool:
    return len(piece) >= _LONG


def find_overlap(piece: bytes, earlier: Iterable[tuple[str, bytes]]) -> Overlap | None:
    """A long run that an earlier piece has too, as when a text has grown, or has changed at either end."""
    best = None
    for name, base in earlier:
        middle = len(base) // 2
        probe = base[middle : middle + _PROBE]
        # In a text that repeats itself, the first match is seldom the right one.
        found = middle if piece.startswith(probe, middle) else piece.find(probe)
        if found < 0:
            continue
        before, after = _shared_run(piece, found, base, middle)
        if before + after >= (best.size + 1 if best else _LONG // 2):
            best = Overlap(before + after, found - before, name, middle - before)
        if best and best.size > 0.9 * len(piece):
            break
    return best


def _shared_run(piece: bytes, at: int, base: bytes, start: int) -> tuple[int, int]:
    """For how many bytes the two agree before those places, and after them."""
    view = memoryview(base)
    before = _longest(min(at, start), lambda low, high: piece.startswith(view[start - high : start - low], at - high))
    after = _longest(len(base) - start, lambda low, high: piece.startswith(view[start + low : start + high], at + low))
    return before, after


def _longest(limit: int, agree: Callable[[int, int], bool]) -> int:
    if agree(0, limit):  # As for a text that has only grown.
        return limit
    low, high = 0, limit
    while low < high:
        middle = (low + high + 1) // 2
        if agree(low, middle):
            low = middle
        else:
            high = middle - 1
    return low
