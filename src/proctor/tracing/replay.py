"""Finds and keeps the replies of one attempt in a recording, whichever source makes the requests."""

import hashlib
import json
import threading
from collections import Counter
from time import perf_counter
from typing import Any

from .._util.values import scrub
from ..store.recording import Recording, scope_of

Reply = dict[str, Any]
"""Plain data in its source's own form. `ms` is added to it: how long the attempt waited for this call alone."""
TIMED_OUT: Reply = {"timed_out": True}


class Playback:
    """A recording as one speaker in one attempt sees it: the agent, a scorer, or the simulated user."""

    def __init__(self, recording: Recording, case_id: str, repeat: int, role: str) -> None:
        self.is_offline = recording.offline
        self._recording = recording
        self._scope = scope_of(case_id, repeat, role)
        self._lock = threading.Lock()
        self._times_asked: Counter[str] = Counter()
        """A request that is made twice in one attempt has two replies."""
        self._misses: dict[str, list[tuple[str, float]]] = {}
        """By request, the key and the time of each lookup that found nothing."""
        self._waits: list[tuple[float, float]] = []
        """When the attempt has been waiting for live calls, in order and with no overlap."""

    def find(self, request: str) -> Reply | None:
        digest = hashlib.sha256(request.encode()).hexdigest()
        with self._lock:
            key = f"{digest}/{self._times_asked[digest]}"
            self._times_asked[digest] += 1
        reply = self._recording.get(self._scope, key)
        if reply == TIMED_OUT and not self.is_offline:
            reply = None
        if reply is None:
            self._misses.setdefault(request, []).append((key, perf_counter()))
        return reply

    def keep(self, request: str, reply: Reply) -> None:
        """Store the live reply to a request that `find` missed."""
        if misses := self._misses.get(request):
            # The first miss, so that a reply which took several tries is found by the first try next time.
            key, asked_at = misses.pop(0)
            ms = round(self._new_wait(asked_at, perf_counter()) * 1000, 3)
            self._recording.put(self._scope, key, request, json.dumps(scrub({"ms": ms, **reply})))

    def keep_timeout(self) -> None:
        """The attempt has timed out. Mark each call that it was waiting for, so that a replay times out there too."""
        if self.is_offline:
            return
        for request, misses in list(self._misses.items()):
            for key, _ in misses[:1]:
                self._recording.put(self._scope, key, request, json.dumps(TIMED_OUT))

    def explain_miss(self, request: str) -> str:
        return f"A model call is not in the recording. {self._recording.explain_miss(self._scope, request)}"

    def report_damage(self, error: Exception) -> None:
        """For a reply that its source cannot read."""
        self._recording.report_fault(error)

    def _new_wait(self, start: float, end: float) -> float:
        """The part of a wait that no earlier call shared, so that calls made in parallel add up to the true time."""
        with self._lock:
            shared = 0.0
            earliest = start
            while self._waits and self._waits[-1][1] > start:
                other_start, other_end = self._waits.pop()
                shared += other_end - max(start, other_start)
                earliest = min(earliest, other_start)
            self._waits.append((earliest, end))
        return max(0.0, end - start - shared)
