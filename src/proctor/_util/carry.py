"""Carries our context variables into other threads. The agent's own are left behind, as they would be without us."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def carried(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, to be called on any thread with the values that our variables have here and now."""
    values: list[tuple[ContextVar[Any], object]] = [
        (variable, value) for variable, value in copy_context().items() if variable.name.startswith("proctor_")
    ]
    if not values:
        return function

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        tokens = [variable.set(value) for variable, value in values]
        try:
            return function(*args, **kwargs)
        finally:
            for token in tokens:
                token.var.reset(token)

    return call
