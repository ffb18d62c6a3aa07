"""Reaches the graphs and chains that a runnable is put together from, and changes them in a copy."""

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


def parts_of(runnable: Any) -> Iterator[Any]:
    """Each runnable in it that is no composition."""
    if isinstance(runnable, list | tuple | Mapping):
        inner = runnable.values() if isinstance(runnable, Mapping) else runnable
    elif fields := _fields_of(runnable):
        inner = [getattr(runnable, name) for name in fields]
    else:
        yield runnable
        return
    for each in inner:
        yield from parts_of(each)


def with_parts(runnable: Any, change: Callable[[Any], Any]) -> Any:
    """A copy that has what `change` makes of each of those."""
    if isinstance(runnable, list | tuple):
        return type(runnable)(with_parts(each, change) for each in runnable)
    if isinstance(runnable, Mapping):
        return {name: with_parts(each, change) for name, each in runnable.items()}
    if fields := _fields_of(runnable):
        return replaced(runnable, **{name: with_parts(getattr(runnable, name), change) for name in fields})
    return change(runnable)


def replaced(value: Any, **fields: object) -> Any:
    other = copy(value)
    vars(other).update(fields)
    return other


def _fields_of(runnable: object) -> tuple[str, ...]:
    return next((_HOLDERS[name] for name in class_names(runnable) & _HOLDERS.keys()), ())
