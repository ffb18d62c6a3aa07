"""Tells from a runnable's parts whether `invoke` suits it better than `ainvoke`."""

import functools
from typing import Any

from ...tracing.langchain.private import has_sync_only_tool_middleware
from .parts import is_graph


def prefers_invoke(runnable: Any) -> bool:
    """True if it is made of sync functions alone, or if `ainvoke` would fail after a model call had been paid for."""
    if not (is_graph(runnable) and hasattr(runnable, "builder")):
        is_function = getattr(runnable, "func", None) and not hasattr(runnable, "afunc")
        return bool(is_function) or not hasattr(runnable, "ainvoke")
    parts = [spec.runnable for spec in runnable.builder.nodes.values()]
    if any(map(has_sync_only_tool_middleware, parts)):
        return True
    parts += [branch.path for each in runnable.builder.branches.values() for branch in each.values()]
    # LangGraph makes a sync function async with a partial that sends it to a thread.
    # `getattr` would not do: a runnable with fallbacks passes it on, and raises for a ToolNode's type hints.
    fields = [getattr(part, "__dict__", {}) for part in parts]
    is_sync = all(isinstance(each.get("afunc"), functools.partial) and each.get("func") for each in fields)
    return is_sync and "Async" not in type(runnable.checkpointer).__name__
