"""Attaches the running attempt's handler to every LangChain call, without importing LangChain before the agent does."""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from importlib.machinery import ModuleSpec
from typing import Any

from .recorder import Recorder, current

_MODULE = "langchain_core.tracers.context"
_TRACING_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")
_installed = False


def handler_of(recorder: Recorder) -> Any:
    if recorder.handler is None:
        from .handler import TraceHandler

        with recorder.lock:
            recorder.handler = recorder.handler or TraceHandler(recorder)
    return recorder.handler


class _CurrentHandler:
    """Stands in for the ContextVar that LangChain reads, so that a handler is only made for a case that needs one."""

    def get(self) -> Any:
        recorder = current.get()
        return None if recorder is None else handler_of(recorder)


class _AfterImport:
    """Calls back once LangChain's hook module has been imported, which may be in the middle of the first case."""

    def __init__(self, then: Callable[[Any], None]) -> None:
        self._then = then
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name != _MODULE or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        loader: Any = spec and spec.loader
        execute = loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            if module.__name__ == _MODULE:  # Some loaders serve many modules.
                self._then(module)

        loader.exec_module = exec_module
        return spec


def install() -> None:
    """Once per process: LangChain never forgets a hook, and each one slows every call."""
    global _installed
    if _installed:
        return
    _installed = True
    if _MODULE in sys.modules:
        _register(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _AfterImport(_register))


def _register(module: Any) -> None:
    module.register_configure_hook(_CurrentHandler(), inheritable=True)


def context_without_langsmith() -> Context:
    """LANGSMITH_TRACING is meant for the application. Left on, it would upload every case, and twice with a push."""
    if "langsmith.run_helpers" not in sys.modules and not any(os.getenv(name) == "true" for name in _TRACING_SWITCHES):
        return copy_context()
    from langsmith.run_helpers import tracing_context

    with tracing_context(enabled=False, parent=False):
        return copy_context()


def silence_langsmith_everywhere() -> None:
    """For a process of our own, where it also reaches threads that the agent starts."""
    os.environ.update(dict.fromkeys(_TRACING_SWITCHES, "false"))
