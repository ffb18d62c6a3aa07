"""Questions about users' objects that can be answered without importing the libraries they come from."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Iterator
from types import FunctionType, MethodType


def class_names(value: object) -> set[str]:
    """The names of its class and of every base class."""
    return {kind.__name__ for kind in type(value).__mro__}


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def name_of(function: object) -> str:
    if isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def placeholder_for(value: object) -> str:
    """`<its name>`, which is stored in place of an object that could not be imported again."""
    return f"<{name_of(value).strip('<>')}>"


def values_held_by(code: object) -> Iterator[object]:
    """A partial's arguments, a function's defaults and enclosed variables, or an object's attributes."""
    if isinstance(code, functools.partial):
        yield from (*values_held_by(code.func), *code.args, *code.keywords.values())
    elif isinstance(code, FunctionType):
        yield from (*(code.__defaults__ or ()), *(code.__kwdefaults__ or {}).values())
        for cell in code.__closure__ or ():
            with contextlib.suppress(ValueError):  # Not yet assigned.
                yield cell.cell_contents
    elif not isinstance(code, type):
        yield from getattr(code.__self__ if isinstance(code, MethodType) else code, "__dict__", {}).values()


def is_record_class(kind: type) -> bool:
    """A pydantic model or a dataclass."""
    return hasattr(kind, "model_fields") or dataclasses.is_dataclass(kind)
