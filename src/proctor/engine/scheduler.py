"""Decides what runs next and how much at once: retries, provider limits, and reruns after a hang or a crash."""

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Container, Iterator
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from .._util import secrets
from .._util.failures import Failure
from .._util.values import scrub, to_json
from ..model.result import NOTHING, UNSEEN, CaseResult, Read, Spend, Status
from .guards import Guards
from .incidents import Incident, Incidents
from .jobs import Job, JobQueue, Outcome, Unfinished
from .spec import RunSpec
from .verdict import lost, not_repeated, tool_may_have_run, unanswered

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
        self._spec = spec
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
        self._unfinished: list[Unfinished] = []
        """The last attempt that may have left a fixture dirty, once for each of the next jobs that is to be told."""
        self._reads: list[Read] = []
        """They go with the next result that is stored, since the one that brought them may be thrown away."""
        self._incidents = Incidents()
        self._current_stall: Incident | None = None
        """Each job that a stall timed out joins it, until the first is run again."""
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
                job.concurrency = self.capacity
                if self._unfinished:
                    job.follows = self._unfinished.pop()
                self._running += 1
            return job

    def take_many(self, count: int, ahead: int) -> list[Job]:
        jobs: list[Job] = []
        while len(jobs) < count and (job := self.take(ahead)):
            jobs.append(job)
        return jobs

    def finish(self, job: Job, outcome: Outcome) -> None:
        if secrets.may_forget() and secrets.MARK.encode() in to_json(storable := outcome.result.storable()):
            outcome.result = scrub(storable)
        with self._lock:
            if self.done.is_set():
                return
            self._guards.check_spend(outcome)
            self._reads += outcome.result.reads
            if outcome.unfinished_start:
                self.note_unfinished(Unfinished(job.case, outcome.unfinished_start))
            if outcome.stall:
                self._after_stall(job, outcome)
            elif not (outcome.failure and self._retry(job, outcome.failure, outcome.result)):
                self._keep(job, outcome)
            self._release()

    def note_unfinished(self, unfinished: Unfinished) -> None:
        """Have the next jobs look for what that attempt has left."""
        self._unfinished = [unfinished] * self.capacity

    def after_crash(self, incident: Incident, jobs: list[Job], ran_tools: Container[int]) -> None:
        """These were in flight together when their process died. `ran_tools` has the slots of those that may have."""
        with self._lock:
            incident.pending = {job.slot for job in jobs}
            self._incidents.open.append(incident)
            for job in jobs:
                reason = f"{incident.description} while this case and {len(jobs) - 1} more were running."
                outcome = Outcome(
                    lost(job, "error", not_repeated(reason), cause=incident.cause), counts_as_incident=True
                )
                if job.stored:
                    self._add_suspect(job, len(jobs), NOTHING)
                elif job.slot in ran_tools and not self._spec.tools_safe_to_repeat:
                    self._keep(job, outcome)
                else:
                    self._add_suspect(job, len(jobs), UNSEEN)
                if not job.stored:
                    self._guards.check_spend(outcome)
            for _ in jobs:
                self._release()

    def on_cut_off(self, job: Job, so_far: CaseResult) -> None:
        """Without a result, a resume would run its tools again."""
        if not self._spec.tools_safe_to_repeat:
            reason = not_repeated("The run was stopped during this case. Resume with --retry-errors to run it again.")
            result = unanswered(so_far, "error", reason)
            result.is_blameless = True
            self.finish(job, Outcome(result))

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
            self._end()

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
        self._current_stall = None
        return self._suspects.popleft()

    def _after_stall(self, job: Job, outcome: Outcome) -> None:
        """The job timed out, and may only have been kept waiting. It runs again if that is safe."""
        result = outcome.result
        if outcome.stall == "unexplained":
            if self._current_stall not in self._incidents.open:
                self._current_stall = Incident("timeout", "The agent's process stalled")
                self._incidents.open.append(self._current_stall)
            assert self._current_stall
            self._current_stall.pending.add(job.slot)
        elif outcome.stall == "crowded":  # So many at once would time the later cases out too.
            overrun = result.latency_ms / 1000 / (self._spec.timeout_for(job.case) or 1)
            self.capacity = max(1, min(self.capacity, int(job.concurrency / max(overrun, 1) / 2)))
        spent = result.known_spend
        if result.answered:  # Only its scorer was held up.
            job, spent = replace(job, stored=result), NOTHING
        elif tool_may_have_run(result) and not self._spec.tools_safe_to_repeat:
            reason = "Cases that ran together held each other up until this one ran out of time. Lower the concurrency."
            status: Status = "timeout" if outcome.stall == "unexplained" else "error"  # It may have been the cause.
            self._keep(job, Outcome(unanswered(result, status, not_repeated(reason)), counts_as_incident=True))
            return
        if outcome.stall == "unexplained":
            self._add_suspect(job, self.capacity, spent)
        else:
            self._returned.append(replace(job, reruns=job.reruns + 1, wasted=job.wasted + spent))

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
        if job.retries or job.reruns:
            result.retries += job.retries
            result.reruns += job.reruns
            result.add_waste(job.wasted)
        if not self._incidents.open:
            self._write(job, outcome)
            return
        for finished in self._incidents.settle(job, outcome):
            self._write(*finished)

    def _write(self, job: Job, outcome: Outcome) -> None:
        if not self._guards.check_outcome(outcome):
            return
        if self._reads or outcome.result.reads:
            outcome.result.reads, self._reads = tuple(self._reads), []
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
            self._end()

    def _end(self) -> None:
        for job, outcome in self._incidents.close():
            self._write(job, outcome)
        self.done.set()
