"""Turns LangSmith's own tracing off while cases run. Left on, it would upload every case, and twice with a push."""

import os
import sys
from contextvars import Context, copy_context

_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def context_without_langsmith() -> Context:
    is_switched_on = any(os.getenv(name) == "true" for name in _SWITCHES)
    if not is_switched_on and "langsmith.run_helpers" not in sys.modules:
        return copy_context()
    from langsmith.run_helpers import tracing_context

    with tracing_context(enabled=False, parent=False):
        return copy_context()


def disable_langsmith_in_process() -> None:
    """For a process of our own, where it also reaches threads that the agent starts."""
    os.environ.update(dict.fromkeys(_SWITCHES, "false"))
