"""Attaches the running attempt's handler to every LangChain call, without importing LangChain before the agent does."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..recorder import Recorder, current

_MODULE = "langchain_core.tracers.context"
_installed = False


def _create_handler(recorder: Recorder) -> object:
    from .handler import TraceHandler

    return TraceHandler(recorder)


class _CurrentHandler:
    """Stands in for the ContextVar that LangChain reads, so that a handler is only made for a case that needs one."""

    def get(self) -> object:
        recorder = current.get()
        return recorder and recorder.source(_create_handler)


class _AfterImport:
    """Calls back once LangChain's hook module has been imported, which may be in the middle of the first case."""

    def __init__(self, then: Callable[[ModuleType], None]) -> None:
        self._then = then
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != _MODULE or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        loader: Any = spec and spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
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


def _register(module: ModuleType) -> None:
    module.register_configure_hook(_CurrentHandler(), inheritable=True)
