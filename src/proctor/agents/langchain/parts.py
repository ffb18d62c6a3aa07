"""Looks inside a runnable, at the graphs and chains that it is made of, and changes them in a copy."""

import typing
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

from ..._util.classes import class_names

_HOLDERS = {
    "RunnableBindingBase": ("bound",),
    "RunnableEachBase": ("bound",),
    "RunnableWithFallbacks": ("runnable", "fallbacks"),
    "RunnableSequence": ("first", "middle", "last"),
    "RunnableParallel": ("steps__",),
    "RunnableAssign": ("mapper",),
    "RunnableBranch": ("branches", "default"),
}
"""The fields in which each of LangChain's compositions keeps its runnables."""


def unbound(runnable: Any) -> Any:
    """The runnable inside `bind`, `with_config`, `with_retry` and `with_fallbacks`."""
    *_, innermost = layers(runnable)
    return innermost


def layers(runnable: Any) -> Iterator[Any]:
    """Each wrapper that `unbound` removes, from the outside in, and then the runnable inside."""
    while runnable is not None:
        yield runnable
        runnable = getattr(runnable, "__dict__", {}).get("bound") or _fallback_head(runnable)


def _fallback_head(runnable: Any) -> Any:
    return runnable.runnable if "RunnableWithFallbacks" in class_names(runnable) else None


def is_graph(runnable: object) -> bool:
    return "Pregel" in class_names(runnable)


def fields_of(schema: Any) -> dict[str, object]:
    """The type of each key of a graph's schema."""
    if hasattr(schema, "model_fields"):
        return {name: field.annotation for name, field in schema.model_fields.items()}
    try:
        return typing.get_type_hints(schema)
    except (NameError, TypeError):
        return dict(getattr(schema, "__annotations__", {}))


def parts_of(runnable: Any) -> Iterator[Any]:
    """Each runnable in it that is no composition."""
    if isinstance(runnable, list | tuple | Mapping):
        inner = runnable.values() if isinstance(runnable, Mapping) else runnable
    elif fields := _holding_fields(runnable):
        inner = [getattr(runnable, name) for name in fields]
    else:
        yield runnable
        return
    for each in inner:
        yield from parts_of(each)


def with_parts(runnable: Any, change: Callable[[Any], Any]) -> Any:
    """A copy in which each of `parts_of(runnable)` is replaced by `change(part)`."""
    if isinstance(runnable, list | tuple):
        return type(runnable)(with_parts(each, change) for each in runnable)
    if isinstance(runnable, Mapping):
        return {name: with_parts(each, change) for name, each in runnable.items()}
    if fields := _holding_fields(runnable):
        return replaced(runnable, **{name: with_parts(getattr(runnable, name), change) for name in fields})
    return change(runnable)


def replaced(value: Any, **fields: object) -> Any:
    other = copy(value)
    vars(other).update(fields)
    return other


def _holding_fields(runnable: object) -> tuple[str, ...]:
    return next((_HOLDERS[name] for name in class_names(runnable) & _HOLDERS.keys()), ())
