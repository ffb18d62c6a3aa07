"""Notices when the cases of one process hold each other up, through the event loop or the GIL."""

import threading
from time import perf_counter

from .._util.private import running_context
from ..tracing.recorder import Recorder, current
from .workers import await_in

_STALL_SECONDS = 0.05
"""A longer gap between two heartbeats is a stall."""


class StallMonitor:
    """The watchdog calls `tick`, and has `heartbeat` called on the event loop if there is one."""

    def __init__(self) -> None:
        self.ticks_since_heartbeat = 0
        """Ticks stand still with the whole process, so a pause of that does not look like a blocked loop."""
        self._loop_thread: int | None = None
        self._last_tick = self._last_heartbeat = perf_counter()
        self._unexplained = 0.0
        self._explained_since_heartbeat = 0.0

    def watch_this_loop(self) -> None:
        self._loop_thread = threading.get_ident()

    def heartbeat(self) -> None:
        self._unexplained = self.unexplained_seconds()
        self._last_heartbeat = perf_counter()
        self._explained_since_heartbeat = 0.0
        self.ticks_since_heartbeat = 0

    def tick(self) -> tuple[Recorder, float] | None:
        """If the event loop is blocked: whose code blocks it, and for how many seconds since the last tick."""
        now = perf_counter()
        elapsed = now - self._last_tick
        self._last_tick = now
        self.ticks_since_heartbeat += 1
        if self._loop_thread is None or self.ticks_since_heartbeat == 1:
            return None
        context = running_context(self._loop_thread, await_in.__code__)
        recorder = context.get(current) if context else None
        if recorder is None or recorder.owner is None:
            return None
        if elapsed > _STALL_SECONDS * 4:  # The GIL was held, so what runs now may not be the cause.
            return None
        self._explained_since_heartbeat += elapsed
        return recorder, elapsed

    @property
    def is_stalled(self) -> bool:
        return perf_counter() - self._last_heartbeat > _STALL_SECONDS

    def unexplained_seconds(self) -> float:
        """The total of the stalls that could not be tied to a case."""
        gap = perf_counter() - self._last_heartbeat - self._explained_since_heartbeat
        return self._unexplained + (gap if gap > _STALL_SECONDS else 0.0)
