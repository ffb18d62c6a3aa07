"""Attaches the running attempt's handler to every LangChain call, without importing LangChain before the agent does."""

import functools
from types import ModuleType
from typing import TYPE_CHECKING

from ..._util.import_hooks import when_imported
from ..recorder import Recorder, current
from ..unseen import strays
from .text_models import tell_every_handler

if TYPE_CHECKING:
    from .handler import TraceHandler


@functools.cache
def install() -> None:
    """Once per process: LangChain never forgets a hook, and each one slows every call."""
    when_imported("langchain_core.tracers.context", _register)
    when_imported("langchain_core.callbacks.manager", tell_every_handler)


def _register(module: ModuleType) -> None:
    module.register_configure_hook(_CurrentHandler(), inheritable=True)


class _CurrentHandler:
    """Stands in for the ContextVar that LangChain reads, so that a handler is only made for a case that needs one."""

    def get(self) -> object:
        recorder = current.get()
        if recorder:
            return handler_for(recorder)
        return _stray_handler() if strays.are_watched() else None


def handler_for(recorder: Recorder) -> "TraceHandler":
    return recorder.source(_create_handler)


def _create_handler(recorder: Recorder) -> "TraceHandler":
    if recorder.runnables is not None:
        from .every_run import EveryRunHandler

        return EveryRunHandler(recorder)
    from .handler import TraceHandler

    return TraceHandler(recorder)


@functools.cache
def _stray_handler() -> object:
    from .handler import StrayHandler

    return StrayHandler()
