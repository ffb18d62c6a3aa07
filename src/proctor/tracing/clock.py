"""The time that an agent has used."""

from time import perf_counter

MAX_EXCUSED_WAIT = 300.0
"""Seconds in one attempt. An agent that asks again for ever must still time out."""


class Clock:
    _replayed_ms = 0.0
    _excused = 0.0
    _excused_until = 0.0
    _waits: tuple[tuple[float, float], ...] = ()
    """For each rate limit that a client may be waiting out: since when, and for how long at most."""

    def __init__(self) -> None:
        self._started_at = perf_counter()

    def deadline(self, timeout: float) -> float:
        """When that many seconds will have been used, by `time.perf_counter`. Replayed calls use their old time."""
        return self._started_at + timeout - self._replayed_ms / 1000

    def latest_deadline(self, timeout: float) -> float:
        """The same, if each wait that is going on turns out not to be the agent's. A watchdog goes by this."""
        if not self._waits:
            return self.deadline(timeout)
        return self.deadline(timeout) + max(seconds for _, seconds in self._waits)

    def elapsed_ms(self) -> float:
        return int((perf_counter() - self._started_at) * 1e6) / 1000

    def exclude_time(self, seconds: float) -> None:
        """For a wait that is not the agent's."""
        self._started_at += seconds

    def begin_rate_limit_wait(self, since: float, at_most: float) -> None:
        self._waits += ((since, min(at_most, max(0.0, MAX_EXCUSED_WAIT - self._excused))),)

    def end_rate_limit_wait(self, since: float) -> None:
        """The request has been made again, which shows that the client was waiting. Overlapping waits count once."""
        at_most = dict(self._waits).get(since)
        if at_most is None:
            return
        until = min(perf_counter(), since + at_most)
        seconds = max(0.0, until - max(since, self._excused_until))
        self.exclude_time(seconds)
        self._excused += seconds
        self._excused_until = max(until, self._excused_until)
        self._waits = tuple(wait for wait in self._waits if wait[0] != since)
