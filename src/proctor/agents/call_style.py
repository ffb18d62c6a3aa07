"""Tells from a runnable's parts whether `invoke` suits it better than `ainvoke`."""

import functools
import inspect
from typing import Any

from .shapes import is_graph


def prefers_invoke(runnable: Any) -> bool:
    """It is made of ordinary functions alone, or `ainvoke` would only fail after a call had been paid for."""
    if not (is_graph(runnable) and hasattr(runnable, "builder")):
        is_function = getattr(runnable, "func", None) and not hasattr(runnable, "afunc")
        return bool(is_function) or not hasattr(runnable, "ainvoke")
    parts = [spec.runnable for spec in runnable.builder.nodes.values()]
    if any(_is_sync_only(getattr(part, "_awrap_tool_call", None)) for part in parts):
        return True
    parts += [branch.path for each in runnable.builder.branches.values() for branch in each.values()]
    # LangGraph makes an ordinary function async with a partial that sends it to a thread.
    is_ordinary = all(isinstance(getattr(part, "afunc", None), functools.partial) and part.func for part in parts)
    return is_ordinary and "Async" not in type(runnable.checkpointer).__name__


def _is_sync_only(wrapper: Any) -> bool:
    """Whether these composed tool wrappers include the stub of a middleware that has only `wrap_tool_call`."""
    if getattr(wrapper, "__qualname__", None) == "AgentMiddleware.awrap_tool_call":
        return True
    is_composed = inspect.isfunction(wrapper) and "_chain_async_tool_call_wrappers" in wrapper.__qualname__
    return is_composed and any(map(_is_sync_only, inspect.getclosurevars(wrapper).nonlocals.values()))
