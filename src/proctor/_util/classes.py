"""Questions about users' objects that can be answered without importing the libraries they come from."""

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
