"""Counts the calls that belong to no attempt. Any case that was running in this process may have caused one."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from .outside import Outside

NOTE = (
    "A model or tool was called from a thread, task or program that serves several cases, so it is in no case's trace. "
    "Hand such work to a ThreadPoolExecutor, or start the thread inside the agent's call."
)

count = 0
"""An attempt compares it at its start and at its end."""
_runs: list[Outside] = []
"""Those that are going on."""
loading: ContextVar[Outside | None] = ContextVar("loading", default=None)
"""The run whose agent is being imported here."""


@contextlib.contextmanager
def watched(outside: Outside) -> Iterator[None]:
    _runs.append(outside)
    try:
        yield
    finally:
        _runs.remove(outside)


@contextlib.contextmanager
def importing(outside: Outside) -> Iterator[None]:
    token = loading.set(outside)
    try:
        yield
    finally:
        loading.reset(token)


def outside() -> Outside | None:
    return next(reversed(_runs), None)


def are_watched() -> bool:
    return bool(_runs)


def are_refused() -> bool:
    return any(run.is_replay for run in _runs)


def add() -> None:
    global count
    count += 1
