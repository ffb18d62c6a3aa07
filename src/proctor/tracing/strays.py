"""Counts the calls that belong to no attempt. Any case that was running in this process may have caused one."""

import contextlib
from collections.abc import Iterator

NOTE = (
    "A model or tool was called from a thread or task that serves several cases, so it is in no case's trace. "
    "Hand such work to a ThreadPoolExecutor, or start the thread inside the agent's call."
)

count = 0
"""An attempt compares it at its start and at its end."""
_runs: list[bool] = []
"""Whether each run that is going on is a replay."""


@contextlib.contextmanager
def watched(*, is_replay: bool) -> Iterator[None]:
    _runs.append(is_replay)
    try:
        yield
    finally:
        _runs.remove(is_replay)


def are_watched() -> bool:
    return bool(_runs)


def are_refused() -> bool:
    return any(_runs)


def add() -> None:
    global count
    count += 1
