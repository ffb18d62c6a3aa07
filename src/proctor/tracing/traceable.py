"""Notices functions that are marked `@traceable`. LangSmith makes a child run of each, and a trace has none."""

import functools
import inspect
from collections.abc import Callable

from .._util.import_hooks import when_imported
from ..model.trace import TRACEABLE_NOTE
from .private import watch_traceable
from .recorder import Recorder, current

_MIDDLEWARE = ("wrap_model_call", "wrap_tool_call")
"""LangChain marks these hooks itself. The calls that they wrap are traced."""


@functools.cache
def install() -> None:
    when_imported("langsmith.run_helpers", lambda module: watch_traceable(module, _on_call))


def mark_target(recorder: Recorder, function: Callable[..., object]) -> None:
    """The agent's own function is the root run, so it is not a missing child."""
    recorder.source(_targets).append(inspect.unwrap(getattr(function, "__func__", function)))


def _on_call(function: Callable[..., object], name: str) -> None:
    recorder = current.get()
    if recorder is None or name.endswith(_MIDDLEWARE):
        return
    if inspect.unwrap(function) not in recorder.source(_targets):
        recorder.note(TRACEABLE_NOTE + name)


def _targets(recorder: Recorder) -> list[object]:
    return []
