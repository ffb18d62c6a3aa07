"""Turns a state into plain data that shares nothing with it, and finds what differs between two."""

import dataclasses
import datetime
import enum
import math
import os
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any

import msgspec

from .._util.errors import ProctorError
from .._util.values import MAX_DEPTH, as_text, plain, show
from .final_state import StateChange, StatePath

encode = msgspec.json.Encoder().encode

_AS_THEY_ARE = frozenset({bool, type(None)})
_SCALARS = (str, int, float, bytes, bytearray, enum.Enum, datetime.date, datetime.time, datetime.timedelta, os.PathLike)
_SCALAR_NAMES = ("Decimal", "UUID")


class NotData(Exception):
    """It holds something like a connection."""


def state_data(value: object, *, strict: bool = False) -> Any:
    """Like `plain`, but quicker, and it never loses a part of the value in silence.

    An object that is not data becomes text. With `strict` it raises NotData.
    """
    return _copy(value, strict, 0)


def _copy(value: Any, strict: bool, depth: int) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else _valid_text(value)
    if kind in _AS_THEY_ARE or (kind is int and -(2**63) < value < 2**63) or (kind is float and math.isfinite(value)):
        return value
    if depth > MAX_DEPTH:
        raise ProctorError(f"it holds itself, or is nested more than {MAX_DEPTH} levels deep")
    depth += 1
    if kind is dict or isinstance(value, Mapping):
        return _copy_mapping(value, strict, depth)
    if isinstance(value, list | tuple | deque | ValuesView):
        return [_copy(item, strict, depth) for item in value]
    if isinstance(value, Set):
        return sorted((_copy(item, strict, depth) for item in value), key=repr)
    if kind.__name__ == "Row" and hasattr(value, "keys"):  # SQLite's.
        return _copy_mapping(dict(value), strict, depth)
    if dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _copy_mapping(fields, strict, depth)
    if strict and not _has_plain_form(value):
        raise NotData
    data = plain(value)
    return data if type(data) is int else _copy(data, strict, depth)


def _copy_mapping(mapping: Mapping[Any, object], strict: bool, depth: int) -> dict[str, Any]:
    copy = {}
    for key, item in mapping.items():
        text = key if type(key) is str and key.isascii() else _key_text(key)
        if text in copy:
            raise ProctorError(f"it has two keys that are both {show(text, 60)} as text")
        is_ready = type(item) is str and item.isascii()  # Most values are, and a call for each is slow.
        copy[text] = item if is_ready else _copy(item, strict, depth)
    return copy


def _key_text(key: object) -> str:
    return str(key) if type(key) is int else _valid_text(as_text(key))


def _valid_text(text: str) -> str:
    """JSON cannot hold a lone surrogate."""
    return text.encode(errors="backslashreplace").decode()


def _has_plain_form(value: object) -> bool:
    kind = type(value)
    is_record = hasattr(kind, "model_fields") or hasattr(kind, "tolist") or isinstance(value, msgspec.Struct)
    return is_record or isinstance(value, _SCALARS) or kind.__name__ in _SCALAR_NAMES


def changes_between(before: Any, after: Any, path: StatePath = ()) -> Iterator[StateChange]:
    """For two results of `state_data`. Values are compared as JSON, in which True is not 1."""
    if encode(before) == encode(after):
        return
    if type(before) is dict and type(after) is dict:
        for key, item in before.items():
            if key in after:
                yield from changes_between(item, after[key], (*path, key))
            else:
                yield StateChange((*path, key), before=item)
        for key, item in after.items():
            if key not in before:
                yield StateChange((*path, key), after=item)
    elif type(before) is list and type(after) is list:
        yield from _changes_in_list(before, after, path)
    else:
        yield StateChange(path, before, after)


def _changes_in_list(before: list[Any], after: list[Any], path: StatePath) -> Iterator[StateChange]:
    """In one pass, and a row that was inserted or deleted does not make every later row look changed."""
    old = deque(map(encode, before))
    new = deque(map(encode, after))
    old_left, new_left = Counter(old), Counter(new)
    while old or new:
        old_index, new_index = len(before) - len(old), len(after) - len(new)
        is_removed, is_added = not new, not old
        if old and new and old[0] != new[0]:
            # An item that the other list has later is waiting for its match.
            is_removed = old_left[new[0]] >= new_left[new[0]] and old_left[old[0]] > new_left[old[0]]
            is_added = new_left[old[0]] >= old_left[old[0]] and new_left[new[0]] > old_left[new[0]]
            if not (is_removed or is_added):
                yield from changes_between(before[old_index], after[new_index], (*path, new_index))
        if is_removed:
            yield StateChange((*path, new_index), before=before[old_index])
        else:
            new_left[new.popleft()] -= 1
        if is_added:
            yield StateChange((*path, new_index), after=after[new_index])
        else:
            old_left[old.popleft()] -= 1
