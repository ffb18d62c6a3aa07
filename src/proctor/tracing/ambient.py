"""Turns LangSmith's own tracing off while cases run. Left on, it would upload every case, and twice with a push.

Its environment variables are not enough: the SDK caches them, and an agent may load them at any time. So this uses
the SDK's global switch, which reaches every thread. Code that outlives its run, as after a timeout, is known by a
context variable.

The OpenAI Agents SDK uploads its traces to OpenAI unless it is told not to, so that upload is held back too.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import Context, ContextVar, copy_context
from types import ModuleType
from typing import Any

from .._util.import_hooks import when_imported

_VARIABLES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")
_SWITCH_MODULE = "langsmith.run_trees"

_lock = threading.Lock()
_users = 0
_was_enabled: object = None
"""None if the SDK had not been imported."""
_is_in_case: ContextVar[bool] = ContextVar("proctor_untraced", default=False)


@contextlib.contextmanager
def langsmith_disabled() -> Iterator[None]:
    """For the whole process, until the last run in it has ended."""
    global _users, _was_enabled
    _switch_off_when_imported()
    with _lock:
        if not _users:
            _was_enabled = _is_enabled() if _SWITCH_MODULE in sys.modules else None
            _switch(False)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _switch(None)
                if _was_enabled is not None and _is_enabled() != _was_enabled:  # The application had used the switch.
                    _switch(_was_enabled)


def context_without_langsmith() -> Context:
    """The caller's context may have tracing on, or be inside a trace, and either beats the global switch."""
    with contextlib.ExitStack() as stack:
        if "langsmith.run_helpers" in sys.modules:
            from langsmith.run_helpers import tracing_context

            stack.enter_context(tracing_context(enabled=False, parent=False))
        context = copy_context()
    context.run(_is_in_case.set, True)
    return context


def disable_langsmith_in_subprocesses() -> None:
    """For a process of our own, whose environment we may change."""
    os.environ.update(dict.fromkeys(_VARIABLES, "false"))


@functools.cache
def _switch_off_when_imported() -> None:
    when_imported(_SWITCH_MODULE, lambda module: _switch(False) if _users else None)
    when_imported("langsmith.utils", _stay_off_after_the_run)
    when_imported("agents.tracing.processors", _hold_back_openai_traces)


def _stay_off_after_the_run(module: Any) -> None:
    is_enabled = module.tracing_is_enabled

    @functools.wraps(is_enabled)
    def unless_left_running(*args: object, **kwargs: object) -> object:
        return False if not _users and _is_in_case.get() else is_enabled(*args, **kwargs)

    module.tracing_is_enabled = unless_left_running


def _hold_back_openai_traces(module: ModuleType) -> None:
    """Only the SDK's default processor is silenced. Those that the user has added still get every span."""

    def unless_cases_run(send: Callable[[object], None]) -> Callable[[object], None]:
        return lambda item: None if _users or _is_in_case.get() else send(item)

    if hasattr(module, "default_processor"):
        processor = module.default_processor()
        processor.on_trace_start = unless_cases_run(processor.on_trace_start)
        processor.on_span_end = unless_cases_run(processor.on_span_end)


def _switch(enabled: object) -> None:
    if module := sys.modules.get(_SWITCH_MODULE):
        Context().run(module.configure, enabled=enabled)  # It also sets a context variable, which must not last.


def _is_enabled() -> object:
    from langsmith.utils import tracing_is_enabled

    return Context().run(tracing_is_enabled)
