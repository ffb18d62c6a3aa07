"""Turns kept values back into the objects that an evaluator expects, such as LangChain's messages."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NoReturn

from .._util.imports import import_object
from ..model.shared_values import TextWasCut


class CutOutputs(dict[str, Any]):
    """Stands in for outputs that were stored only in part. An evaluator fails if it reads them, and not otherwise."""

    def _refuse(self, *args: object) -> NoReturn:
        raise TextWasCut

    __getitem__ = __contains__ = __iter__ = __len__ = __eq__ = __repr__ = get = keys = values = items = _refuse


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
