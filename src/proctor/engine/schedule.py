"""Decides what runs next and how much at once: retries, provider limits, and cases under suspicion."""

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic

from msgspec.structs import replace

from ..model.result import UNSEEN, Spend
from ..settings import Settings
from .guards import Guards
from .jobs import Job, Outcome

_GROWTH = 1 / 3
"""Each rate limit takes one place away and each success gives this much back, so it settles at one refusal in four."""


class Schedule:
    """Safe to call from any thread. `store` gets each final outcome, under the schedule's lock."""

    def __init__(
        self,
        jobs: Iterator[Job],
        count: int,
        settings: Settings,
        store: Callable[[Job, Outcome], None],
        guards: Guards,
    ) -> None:
        self.capacity, self.retries = settings.in_flight, settings.retries
        self.done = threading.Event()
        self._fresh, self._fresh_count = jobs, count
        self._store, self._guards = store, guards
        self._lock = threading.Lock()
        self._running = 0
        self._lost_places = 0.0
        self._returned: deque[Job] = deque()
        self._backing_off: list[tuple[float, int, Job]] = []
        self._order = itertools.count()
        self._successes = 0
        self._strikes: dict[int, tuple[int, int]] = {}
        """By slot: the tries that count against `retries`, and the number of successes at the last one."""
        self._suspects: deque[Job] = deque()
        self._company: int | None = None
        """While suspects are in flight, the most that may be."""
        self._check_done()

    @property
    def halted(self) -> bool:
        """Nothing in flight is to be waited for."""
        return self._guards.halt.is_set()

    def waiting(self) -> int:
        return self._fresh_count + len(self._returned) + len(self._backing_off) + len(self._suspects)

    def room(self) -> int:
        return 0 if self._guards.stopped else min(self.waiting(), self._limit() - self._running)

    def take(self, ahead: int = 0) -> Job | None:
        """The next job, if one may start. `ahead` more may be queued, as long as nothing calls for exact control."""
        with self._lock:
            if self._guards.stopped:
                return None
            if self._suspects or self._company:
                job = self._take_suspect()
            elif self._backing_off:
                job = self._take_retry()
            elif self._running < self._limit() + (ahead if ahead and self.is_smooth() else 0):
                job = self._take_new()
            else:
                return None
            self._running += job is not None
            return job

    def finish(self, job: Job, outcome: Outcome) -> None:
        with self._lock:
            if self.done.is_set():
                return
            self._guards.count_spend(outcome.result)
            if outcome.suspect:
                self._suspect(job, self.capacity, outcome.result.known_spend)
            elif not (outcome.failure and self._retry(job, outcome)):
                self._successes += outcome.result.answered
                if self._lost_places and outcome.result.answered:
                    self._lost_places = max(0.0, self._lost_places - _GROWTH)
                self._guards.judge(outcome)
                self._keep(job, outcome)
            self._release()

    def suspect(self, jobs: list[Job]) -> None:
        """These were in flight together when their process died. They run again in ever smaller company."""
        with self._lock:
            for job in jobs:
                self._suspect(job, len(jobs), UNSEEN)
                self._release()

    def put_back(self, job: Job, *, started: bool = False) -> None:
        with self._lock:
            if started:
                job = replace(job, reruns=job.reruns + 1, wasted=job.wasted + UNSEEN)
            (self._suspects if job.company else self._returned).append(job)
            self._release()

    def close(self) -> None:
        """Take no more outcomes. A case that was waiting for another try is left for a resume."""
        with self._lock:
            self.done.set()

    def _limit(self) -> int:
        return max(1, self.capacity - int(self._lost_places))

    def is_smooth(self) -> bool:
        return not self._lost_places and not self._guards.are_watching

    def _take_new(self) -> Job | None:
        if self._returned:
            return self._returned.popleft()
        if not self._fresh_count:
            return None
        self._fresh_count -= 1
        return next(self._fresh)

    def _take_retry(self) -> Job | None:
        if self._running < self._limit() and self._backing_off[0][0] <= monotonic():
            return heapq.heappop(self._backing_off)[2]
        # A case that backs off keeps its place, or the next case would run straight into the same refusal.
        return self._take_new() if self._running + len(self._backing_off) < self._limit() else None

    def _take_suspect(self) -> Job | None:
        if not self._suspects:
            return None
        company = min(self._suspects[0].company or 1, self._company or self.capacity)
        if self._running >= company:
            return None
        self._company = company
        return self._suspects.popleft()

    def _suspect(self, job: Job, company: int, spent: Spend) -> None:
        company = max(1, min(company, job.company or company) // 4)
        self._suspects.append(replace(job, company=company, reruns=job.reruns + 1, wasted=job.wasted + spent))

    def _retry(self, job: Job, outcome: Outcome) -> bool:
        failure = outcome.failure
        assert failure
        strikes, successes = self._strikes.pop(job.slot, (0, self._successes))
        if failure.kind == "rate_limit":
            self._lost_places = min(self._lost_places + 1, self.capacity - 1)
            if successes < self._successes:  # The provider is serving others, so this one's turn will come.
                strikes = 0
        if not (failure.passing and failure.repeatable) or strikes >= self.retries:
            return False
        self._strikes[job.slot] = strikes + 1, self._successes
        job = replace(job, retries=job.retries + 1, wasted=job.wasted + outcome.result.known_spend)
        heapq.heappush(self._backing_off, (monotonic() + failure.back_off(strikes + 1), next(self._order), job))
        return True

    def _keep(self, job: Job, outcome: Outcome) -> None:
        if job.retries or job.reruns:
            outcome.result.retries += job.retries
            outcome.result.reruns += job.reruns
            outcome.result.add_waste(job.wasted)
        try:
            self._store(job, outcome)
        except OSError as error:
            self._guards.abort(f"A result could not be stored: {error.strerror or error}.")
            self.done.set()

    def _release(self) -> None:
        self._running -= 1
        if not self._running:
            self._company = None
            self._check_done()

    def _check_done(self) -> None:
        if self._guards.stopped or not self.waiting():
            self.done.set()
