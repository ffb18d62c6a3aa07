"""Stops code that goes round a guarded tool's `invoke`, as `tool.func(...)` does, before the real body runs."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..._util.values import plain
from ..recorder import current
from .guard import ToolGuard
from .private import BODY_METHODS
from .running import current_tool_run

_FIELDS = ("func", "coroutine")
_ENTRIES = ("invoke", "ainvoke", "run", "arun")
_watched: set[type] = set()


def watch(tool_class: type) -> None:
    """Outside an attempt that guards it, a tool of this class does what it did before."""
    for kind in tool_class.__mro__:
        if kind.__name__ == "BaseTool" or kind in _watched:
            return
        _watched.add(kind)
        for name in _FIELDS:
            if name in vars(kind).get("__pydantic_fields__", ()):
                setattr(kind, name, _FunctionField(name))
        if not kind.__module__.startswith("langchain_core."):  # Their methods lead to those fields.
            for name, member in list(vars(kind).items()):
                if type(member) is FunctionType and (name in BODY_METHODS or _does_the_work(name, member)):
                    setattr(kind, name, _checked(member, _check_method))


def _does_the_work(name: str, method: FunctionType) -> bool:
    """Whether it replaces a way into the tool, and passes the call on to no other."""
    code = inspect.unwrap(method).__code__
    return name in _ENTRIES and not {*_ENTRIES, "super"} & {*code.co_names}


class _FunctionField:
    """Takes the place of a pydantic field, whose value stays in the tool's `__dict__`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, tool: Any, owner: type | None = None) -> Any:
        if tool is None or self._name not in vars(tool):
            raise AttributeError(self._name)
        function = vars(tool)[self._name]
        if callable(function) and _guard_against(tool):
            return _checked(function, functools.partial(_check_method, tool))
        return function

    def __set__(self, tool: Any, function: object) -> None:
        vars(tool)[self._name] = function


def _checked(function: Callable[..., Any], check: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check(*args, **kwargs)
        return function(*args, **kwargs)

    @functools.wraps(function)
    async def checked_async(*args: Any, **kwargs: Any) -> Any:
        check(*args, **kwargs)
        return await function(*args, **kwargs)

    return checked_async if inspect.iscoroutinefunction(function) else checked


def _check_method(tool: Any, /, *args: object, **kwargs: object) -> None:
    if guard := _guard_against(tool):
        guard.stop_direct_call(tool.name, plain({"input": args, **kwargs} if args else kwargs))


def _guard_against(tool: Any) -> ToolGuard | None:
    """The guard that would not let its body run here."""
    recorder, run = current.get(), current_tool_run.get()
    guard = recorder and recorder.guard
    if not isinstance(guard, ToolGuard) or (run and run.name == tool.name):
        return None
    return guard if guard.keeps_from_running(tool.name) else None
