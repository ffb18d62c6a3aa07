"""Decides what runs next and how much at once: retries, provider limits, and reruns after a hang or a crash."""

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from .._util.failures import Failure
from ..model.result import UNSEEN, CaseResult, Spend
from .guards import Guards
from .jobs import Job, JobQueue, Outcome
from .spec import RunSpec

_RECOVERY = 1 / 3
"""Each rate limit takes one place away and each success gives this much back, so it settles at one refusal in four."""
_ISOLATION_FACTOR = 4
"""Each rerun of a suspect has this many times fewer cases beside it."""


class _Retry(NamedTuple):
    due: float
    order: int
    job: Job


class _FailedTries(NamedTuple):
    counted: int
    """Those that count against `retries`."""
    successes_then: int
    """How many other jobs had succeeded by the last one."""


class Scheduler(JobQueue):
    """Safe to call from any thread. `store` gets each final outcome, under the scheduler's lock.

    A suspect is a job that was in flight when its process stalled or died, and may be the cause.
    """

    def __init__(
        self, jobs: Iterator[Job], count: int, spec: RunSpec, guards: Guards, store: Callable[[Job, Outcome], None]
    ) -> None:
        self.capacity = spec.in_flight
        self.retries = spec.retries
        self.done = threading.Event()
        self._new_jobs = jobs
        self._new_count = count
        self._guards = guards
        self._store = store
        self._lock = threading.Lock()
        self._running = 0
        self._successes = 0
        self._throttled = 0.0
        """The places that rate limits have taken away."""
        self._returned: deque[Job] = deque()
        self._backing_off: list[_Retry] = []
        self._order = itertools.count()
        self._failed_tries: dict[int, _FailedTries] = {}
        self._suspects: deque[Job] = deque()
        self._suspect_limit: int | None = None
        """While suspects are in flight, the most jobs that may be."""
        self._check_done()

    @property
    def is_halted(self) -> bool:
        """Nothing in flight is to be waited for."""
        return self._guards.halt.is_set()

    @property
    def may_queue_ahead(self) -> bool:
        """False while a rate limit or a guard needs exact control of what starts."""
        return not self._throttled and not self._guards.may_stop

    def waiting(self) -> int:
        return self._new_count + len(self._returned) + len(self._backing_off) + len(self._suspects)

    def available(self) -> int:
        if self._guards.stopped:
            return 0
        return min(self.waiting(), self._limit() - self._running)

    def take(self, ahead: int = 0) -> Job | None:
        """The next job, if one may start. `ahead` more may be taken for a queue, if `may_queue_ahead`."""
        with self._lock:
            if self._guards.stopped:
                return None
            limit = self._limit()
            if ahead and self.may_queue_ahead:
                limit += ahead
            job = None
            if self._suspects or self._suspect_limit:
                job = self._take_suspect()
            elif self._backing_off:
                job = self._take_retry()
            elif self._running < limit:
                job = self._take_new()
            if job is not None:
                self._running += 1
            return job

    def take_many(self, count: int, ahead: int) -> list[Job]:
        jobs: list[Job] = []
        while len(jobs) < count and (job := self.take(ahead)):
            jobs.append(job)
        return jobs

    def finish(self, job: Job, outcome: Outcome) -> None:
        with self._lock:
            if self.done.is_set():
                return
            self._guards.check_spend(outcome.result)
            if outcome.was_stalled:
                self._add_suspect(job, self.capacity, outcome.result.known_spend)
            elif not (outcome.failure and self._retry(job, outcome.failure, outcome.result)):
                self._keep(job, outcome)
            self._release()

    def rerun_suspects(self, jobs: list[Job]) -> None:
        """These were in flight together when their process died. They run again, ever fewer at a time."""
        with self._lock:
            for job in jobs:
                self._add_suspect(job, len(jobs), UNSEEN)
                self._release()

    def put_back(self, job: Job, *, had_started: bool = False) -> None:
        with self._lock:
            if had_started:
                job = replace(job, reruns=job.reruns + 1, wasted=job.wasted + UNSEEN)
            if job.max_in_flight:
                self._suspects.append(job)
            else:
                self._returned.append(job)
            self._release()

    def close(self) -> None:
        """Take no more outcomes. A case that was waiting for another try is left for a resume."""
        with self._lock:
            self.done.set()

    def _limit(self) -> int:
        if not self._throttled:
            return self.capacity
        return max(1, self.capacity - int(self._throttled))

    def _take_new(self) -> Job | None:
        if self._returned:
            return self._returned.popleft()
        if not self._new_count:
            return None
        self._new_count -= 1
        return next(self._new_jobs)

    def _take_retry(self) -> Job | None:
        if self._running < self._limit() and self._backing_off[0].due <= monotonic():
            return heapq.heappop(self._backing_off).job
        # A case that backs off keeps its place, or the next case would run straight into the same refusal.
        if self._running + len(self._backing_off) < self._limit():
            return self._take_new()
        return None

    def _take_suspect(self) -> Job | None:
        if not self._suspects:
            return None
        limit = min(self._suspects[0].max_in_flight or 1, self._suspect_limit or self.capacity)
        if self._running >= limit:
            return None
        self._suspect_limit = limit
        return self._suspects.popleft()

    def _add_suspect(self, job: Job, in_flight: int, spent: Spend) -> None:
        in_flight = min(in_flight, job.max_in_flight or in_flight)
        limit = max(1, in_flight // _ISOLATION_FACTOR)
        self._suspects.append(replace(job, max_in_flight=limit, reruns=job.reruns + 1, wasted=job.wasted + spent))

    def _retry(self, job: Job, failure: Failure, result: CaseResult) -> bool:
        """Queue the job for another try, if it gets one."""
        tries, successes_then = self._failed_tries.pop(job.slot, (0, self._successes))
        if failure.kind == "rate_limit":
            self._throttled = min(self._throttled + 1, self.capacity - 1)
            if successes_then < self._successes:  # The provider is serving others, so this one's turn will come.
                tries = 0
        if not (failure.is_transient and failure.is_safe_to_retry) or tries >= self.retries:
            return False
        self._failed_tries[job.slot] = _FailedTries(tries + 1, self._successes)
        job = replace(job, retries=job.retries + 1, wasted=job.wasted + result.known_spend)
        heapq.heappush(self._backing_off, _Retry(monotonic() + failure.back_off(tries + 1), next(self._order), job))
        return True

    def _keep(self, job: Job, outcome: Outcome) -> None:
        result = outcome.result
        if result.answered:
            self._successes += 1
            if self._throttled:
                self._throttled = max(0.0, self._throttled - _RECOVERY)
        self._guards.check_outcome(outcome)
        if job.retries or job.reruns:
            result.retries += job.retries
            result.reruns += job.reruns
            result.add_waste(job.wasted)
        try:
            self._store(job, outcome)
        except OSError as error:
            self._guards.abort(f"A result could not be stored: {error.strerror or error}.")
            self.done.set()

    def _release(self) -> None:
        self._running -= 1
        if not self._running:
            self._suspect_limit = None
            self._check_done()

    def _check_done(self) -> None:
        if self._guards.stopped or not (self._new_count or self.waiting()):
            self.done.set()
