"""Turns kept values back into the objects that an evaluator expects, such as LangChain's messages."""

import contextlib
import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any

from .._util.classes import is_record_class
from .._util.imports import import_object
from ..model.shared_values import VALUE, NotRebuilt, packed_classes


def rebuild(class_name: str, fields: dict[str, Any]) -> object:
    """An instance of that class, or else an object with the same attributes."""
    kind = packed_classes.get(class_name) or _import_class(class_name)
    if VALUE in fields:
        return _from_plain_form(kind, fields[VALUE])
    if create := _constructor(kind):
        with contextlib.suppress(Exception):  # The class has changed, or holds what plain data cannot.
            return create(fields)
    try:
        return _stand_in(tuple(fields))(**fields)
    except TypeError:  # A pydantic model's extra fields may have any names.
        return fields


def _from_plain_form(kind: type | None, data: Any) -> object:
    if kind is None or (issubclass(kind, bytes) and "\\x" in data):  # Bytes that were not text have been escaped.
        return NotRebuilt()
    try:
        if kind in (tuple, set, frozenset) or issubclass(kind, enum.Enum):
            return kind(data)
        return _validator(kind)(data)  # type: ignore[arg-type]
    except Exception:
        return NotRebuilt()


@functools.lru_cache(maxsize=256)
def _import_class(class_name: str) -> type | None:
    try:
        kind = import_object(class_name, "class")
    except Exception:
        return None
    return kind if isinstance(kind, type) else None


@functools.lru_cache(maxsize=256)
def _validator(kind: type) -> Callable[..., object]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python


@functools.lru_cache(maxsize=256)
def _constructor(kind: type | None) -> Callable[[dict[str, Any]], object] | None:
    if kind is None or not is_record_class(kind):
        return None
    try:  # Validation turns text back into the dates and enums that the fields declare.
        return functools.partial(_validator(kind), by_name=True)
    except Exception:  # It has a field that pydantic does not know, as LangGraph's Command has.
        return lambda fields: kind(**fields)


@functools.lru_cache(maxsize=256)
def _stand_in(names: tuple[str, ...]) -> type:
    return dataclasses.make_dataclass("StoredObject", names)
