"""The workers of one process, and the watchdog that holds them to their deadlines."""

import threading
from collections import Counter
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Protocol

from ..model.result import CaseResult
from ..model.trace import ModelCall
from ..scorers.binding import BoundScorer
from ..tracing.hook import context_without_langsmith
from .attempt import Attempt
from .jobs import Job, Outcome
from .plan import Plan
from .workers import BaseWorker, TaskWorker, ThreadWorker

if TYPE_CHECKING:
    import asyncio

TICK = 0.01
_STALL = 0.05
"""A longer gap between two pulses means that something held the event loop or the GIL."""
_LOOP_IS_LOST = 2.0


class Source(Protocol):
    """Where jobs come from and outcomes go. Called from every worker."""

    def take(self) -> Job | None: ...
    def finish(self, job: Job, outcome: Outcome) -> None: ...

    def room(self) -> int:
        """How many jobs could be taken now."""

    def scoring(self, job: Job, draft: CaseResult) -> None:
        """The agent has answered, and a scorer that might hang or crash is about to run."""

    def strayed(self) -> None:
        """Code that timed out is probably still running in this process."""


class Crew:
    def __init__(self, plan: Plan, source: Source, size: int, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        self.plan, self.source, self.size = plan, source, size
        self.context = copy_context() if plan.settings.ambient_tracing else context_without_langsmith()
        self.quick_calls: Counter[BoundScorer] = Counter()
        self.uses_loop = bool(plan.agent and plan.agent.is_async)
        self.failure: BaseException | None = None
        """A fault of our own in a worker, for whoever ticks to raise."""
        self._borrowed_loop = loop
        self._lock = threading.Lock()
        self._workers: set[BaseWorker] = set()
        self._sleeping: list[BaseWorker] = []
        self._active: dict[Attempt, tuple[BaseWorker, float]] = {}
        """Whoever removes an attempt from here reports its outcome: its worker, or the watchdog."""
        self._stalled = 0.0
        self._unanswered_pings = 0
        self._last_pulse = perf_counter()

    def loop(self) -> "asyncio.AbstractEventLoop":
        from ..loop import shared_loop

        return self._borrowed_loop or shared_loop()

    def enlist_this_thread(self) -> ThreadWorker:
        """A worker for the caller to `work` itself."""
        worker = ThreadWorker(self)
        self._workers.add(worker)
        return worker

    async def work(self, worker: BaseWorker) -> None:
        try:
            while worker in self._workers:
                if (job := self.source.take() or self._take_or_enrol(worker)) is None:
                    await worker.sleep()
                    continue
                attempt = Attempt(job, self.plan, worker)
                self._active[attempt] = worker, self._stalled
                outcome = await attempt.run()
                if claim := self._active.pop(attempt, None):
                    self._report(job, outcome, claim[1])
        except Exception as error:
            self.failure = error

    def _take_or_enrol(self, worker: BaseWorker) -> Job | None:
        with self._lock:  # Asked again under the lock, so that a job which has just come is not slept through.
            if (job := self.source.take()) is None:
                self._sleeping.append(worker)
            return job

    def rouse(self) -> None:
        """Wake or start a worker for each job that is waiting."""
        with self._lock:
            for _ in range(min(self.source.room(), self.size)):
                if self._sleeping:
                    self._sleeping.pop().wake()
                elif len(self._workers) < self.size:
                    worker = TaskWorker(self) if self.uses_loop else ThreadWorker(self)
                    self._workers.add(worker)
                    worker.start()
                else:
                    return

    def tick(self) -> None:
        """To be called every TICK seconds, from a thread that runs no user code."""
        if self.failure:
            raise self.failure
        now = perf_counter()
        for attempt in list(self._active):
            if attempt.deadline < now and (claim := self._active.pop(attempt, None)):
                self._give_up(attempt, *claim)
        # Counted in ticks, which also stand still while the whole process does.
        self._unanswered_pings += 1
        if not self.uses_loop:
            self._pulse()
        elif self._unanswered_pings * TICK > _LOOP_IS_LOST and not self._active and not self._borrowed_loop:
            self._replace_loop()
        else:
            self.loop().call_soon_threadsafe(self._pulse)
        self.rouse()

    def disband(self) -> None:
        with self._lock:
            workers, self._workers = self._workers, set()
        for attempt in list(self._active):
            if claim := self._active.pop(attempt, None):
                attempt.expire()
                claim[0].abandon()
        for worker in workers:
            worker.wake()

    def _give_up(self, attempt: Attempt, worker: BaseWorker, stalled_before: float) -> None:
        outcome = attempt.expire()
        worker.abandon()
        open_spans = [span for span in outcome.result.trace.spans if span.end_ms is None]
        awaits_model = not open_spans or isinstance(open_spans[-1], ModelCall)
        # Cancelling ends a task, but not a thread, a sync tool, a sync scorer, or code that blocks the loop.
        if not (self.uses_loop and awaits_model) or outcome.result.answered or self._gap() > 0:
            self.source.strayed()
        self._workers.discard(worker)
        self._report(attempt.job, outcome, stalled_before, expired=True)

    def _report(self, job: Job, outcome: Outcome, stalled_before: float, *, expired: bool = False) -> None:
        if (expired or outcome.result.status == "timeout") and self.size > 1 and job.company != 1:
            limit = job.timeout(self.plan.settings) or job.scorer_timeout(self.plan.settings) or 0
            outcome.suspect = self._stalled + self._gap() - stalled_before > limit / 4
        self.source.finish(job, outcome)

    def _gap(self) -> float:
        gap = perf_counter() - self._last_pulse
        return gap if gap > _STALL else 0.0

    def _pulse(self) -> None:
        self._stalled, self._last_pulse = self._stalled + self._gap(), perf_counter()
        self._unanswered_pings = 0

    def _replace_loop(self) -> None:
        """A case that has been given up still blocks it, and nothing else can start."""
        from ..loop import abandon_shared_loop

        self.disband()
        self._sleeping.clear()
        abandon_shared_loop()
        self._pulse()
