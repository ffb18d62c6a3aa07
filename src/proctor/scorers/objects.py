"""Turns kept values back into the objects that an evaluator expects, such as LangChain's messages."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from .._util.imports import import_object


def rebuild(class_name: str, fields: dict[str, Any]) -> object:
    """An instance of that class, or else an object with the same attributes."""
    if create := _constructor(class_name):
        with contextlib.suppress(Exception):  # The class has changed, or holds what plain data cannot.
            return create(fields)
    try:
        return _stand_in(tuple(fields))(**fields)
    except TypeError:  # A pydantic model's extra fields may have any names.
        return fields


@functools.lru_cache(maxsize=256)
def _constructor(class_name: str) -> Callable[[dict[str, Any]], object] | None:
    from pydantic import TypeAdapter

    try:
        kind = import_object(class_name, "class")
    except Exception:
        return None
    if not (isinstance(kind, type) and (hasattr(kind, "model_fields") or dataclasses.is_dataclass(kind))):
        return None
    try:  # Validation turns text back into the dates and enums that the fields declare.
        return functools.partial(TypeAdapter(kind).validate_python, by_name=True)
    except Exception:  # It has a field that pydantic does not know, as LangGraph's Command has.
        return lambda fields: kind(**fields)


@functools.lru_cache(maxsize=256)
def _stand_in(names: tuple[str, ...]) -> type:
    return dataclasses.make_dataclass("StoredObject", names)
