"""Questions about users' objects that can be answered without importing the libraries they come from."""

import dataclasses
import functools
import inspect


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


def is_record_class(kind: type) -> bool:
    """A pydantic model or a dataclass."""
    return hasattr(kind, "model_fields") or dataclasses.is_dataclass(kind)
