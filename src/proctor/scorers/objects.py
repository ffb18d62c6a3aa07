"""Turns kept values back into the objects that an evaluator expects, such as LangChain's messages."""

import contextlib
import dataclasses
import functools
from typing import TYPE_CHECKING, Any, NoReturn

from .._util.imports import import_object
from ..model.shared_values import TextWasCut

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class Fields(dict[str, Any]):
    """Stands in for an object whose class cannot be imported."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class CutOutputs(dict[str, Any]):
    """Stands in for outputs that were stored only in part. An evaluator fails if it reads them, and not otherwise."""

    def _refuse(self, *args: object) -> NoReturn:
        raise TextWasCut

    __getitem__ = __contains__ = __iter__ = __len__ = __eq__ = __repr__ = get = keys = values = items = _refuse


def rebuild(class_name: str, fields: dict[str, Any]) -> object:
    if adapter := _adapter(class_name):
        with contextlib.suppress(Exception):  # The class has changed, or holds what plain data cannot.
            return adapter.validate_python(fields, by_name=True)
    return Fields(fields)


@functools.lru_cache(maxsize=256)
def _adapter(class_name: str) -> "TypeAdapter[object] | None":
    from pydantic import TypeAdapter

    with contextlib.suppress(Exception):
        kind = import_object(class_name, "class")
        if isinstance(kind, type) and (hasattr(kind, "model_fields") or dataclasses.is_dataclass(kind)):
            return TypeAdapter(kind)
    return None
