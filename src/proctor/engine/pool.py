"""The workers of one process, and the watchdog that holds them to their deadlines."""

import threading
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING

from .._util.private import exit_despite_hung_pool_threads
from ..model.result import CaseResult
from ..model.trace import ModelCall
from ..tracing.ambient import context_without_langsmith
from .attempt import Attempt
from .fixtures.attempt import attempt_with_state
from .jobs import Job, JobQueue, Outcome, Stall
from .loaded import LoadedRun
from .stalls import StallMonitor
from .verdict import lost
from .workers import TaskWorker, ThreadWorker, Worker

if TYPE_CHECKING:
    import asyncio

TICK = 0.01
_ABANDON_LOOP_TICKS = 200
_BLOCKED_GRACE_SECONDS = 0.5
"""How long the other cases wait for one that has timed out to let go of the event loop."""


class WorkerPool:
    """`loop` is the caller's event loop, if async code must run there and not on the shared one."""

    def __init__(
        self, run: LoadedRun, queue: JobQueue, size: int, loop: "asyncio.AbstractEventLoop | None" = None
    ) -> None:
        self.uses_loop = bool(run.agent and run.agent.is_async)
        self.internal_error: BaseException | None = None
        """A fault of our own in a worker, which `tick` raises."""
        self._run = run
        self._queue = queue
        self._size = size
        self._callers_loop = loop
        self._context = copy_context() if run.spec.ambient_tracing else context_without_langsmith()
        self._lock = threading.Lock()
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._running: dict[Attempt, float] = {}
        """Each with the unexplained stalls before it. Whoever removes one reports it: its worker, or the watchdog."""
        self._winding_up: dict[Attempt, threading.Event] = {}
        """Given up, and each keeps its place until its fixture is torn down, since the next may need the same port."""
        self._stalls = StallMonitor()
        self._blocked_seconds = 0.0

    def loop(self) -> "asyncio.AbstractEventLoop":
        from .._util.loop import shared_loop

        return self._callers_loop or shared_loop()

    def add_calling_thread(self) -> ThreadWorker:
        """A worker that the caller runs itself, with `worker.run(pool.work)`."""
        worker = ThreadWorker(self._context, self.loop)
        self._workers.add(worker)
        return worker

    async def work(self, worker: Worker) -> None:
        queue = self._queue
        if self.uses_loop:
            self._stalls.watch_this_loop()
        try:
            while worker in self._workers:
                job = queue.take() or self._take_or_go_idle(worker)
                if job is None:
                    await worker.sleep()
                    continue
                if self._run.involves_state(job.case):
                    attempt = attempt_with_state(job, self._run, worker, queue, self.loop)
                else:
                    attempt = Attempt(job, self._run, worker, queue)
                self._running[attempt] = self._stalls.unexplained_seconds() if self._size > 1 else 0.0
                outcome = await attempt.run()
                stalls_before = self._running.pop(attempt, None)
                if stalls_before is None:
                    continue
                if outcome.result.status == "timeout":
                    self._explain_timeout(attempt, outcome, stalls_before)
                if attempt.recorder:  # Only now can the watchdog no longer ask for its trace.
                    attempt.recorder.release()
                    attempt.recorder = None
                if self._run.reads.new:
                    outcome.result.reads += self._run.reads.take()
                queue.finish(job, outcome)
        except Exception as error:
            self.internal_error = error

    def wake_workers(self) -> None:
        """Wake or start a worker for each job that is waiting."""
        with self._lock:
            for _ in range(min(self._queue.available(), self._size)):
                if self._idle:
                    self._idle.pop().wake()
                elif len(self._workers) + len(self._winding_up) < self._size:
                    self._start_worker()
                else:
                    return

    def tick(self) -> None:
        """The watchdog. To be called every TICK seconds, from a thread that runs no user code."""
        if self.internal_error:
            raise self.internal_error
        self._charge_blocked_time()
        now = perf_counter()
        for attempt in list(self._running):
            if self._blocked_seconds > _BLOCKED_GRACE_SECONDS:
                self._time_out(attempt, "blocked")
            elif attempt.deadline + attempt.delay < now:
                self._time_out(attempt)
        is_loop_lost = self._stalls.ticks_since_heartbeat > _ABANDON_LOOP_TICKS
        if not self.uses_loop:
            self._stalls.heartbeat()
        elif is_loop_lost and not self._running and not self._callers_loop:
            self._replace_loop()
        else:
            self.loop().call_soon_threadsafe(self._stalls.heartbeat)
        self.wake_workers()

    def shut_down(self) -> None:
        """End the workers. Attempts that are still running are dropped."""
        with self._lock:
            workers = self._workers
            self._workers = set()
            self._idle.clear()
        for attempt in list(self._running):
            if self._running.pop(attempt, None) is not None:
                exit_despite_hung_pool_threads()
                outcome = attempt.expire()
                attempt.worker.cancel()
                if outcome and attempt.has_asked_for_tool:
                    self._queue.on_cut_off(attempt.job, outcome.result)
                if attempt.has_fixture:
                    self._wind_up(attempt, None)
        for worker in workers:
            worker.wake()

    def wait_for_fixtures(self) -> None:
        """After `shut_down`, wait until those of the attempts that were given up are torn down."""
        for done in list(self._winding_up.values()):
            done.wait()

    def _wind_up(self, attempt: Attempt, outcome: Outcome | None) -> None:
        done = self._winding_up.setdefault(attempt, threading.Event())

        def wind_up() -> None:
            try:
                attempt.wind_up(outcome)
                if outcome:
                    self._queue.finish(attempt.job, outcome)
            except Exception as error:
                self.internal_error = error
            finally:
                del self._winding_up[attempt]
                done.set()

        threading.Thread(target=wind_up, name="proctor-fixture", daemon=True).start()

    def _start_worker(self) -> None:
        worker: Worker
        if self.uses_loop:
            worker = TaskWorker(self._context, self.loop())
        else:
            worker = ThreadWorker(self._context, self.loop)
        self._workers.add(worker)
        worker.start(self.work)

    def _take_or_go_idle(self, worker: Worker) -> Job | None:
        with self._lock:  # Asked again under the lock, so that a job which has just come is not slept through.
            job = self._queue.take()
            if job is None and worker in self._workers:
                self._idle.append(worker)
            return job

    def _charge_blocked_time(self) -> None:
        """A case is not given up for time in which another kept it from running."""
        blocker, seconds = self._stalls.tick() or (None, 0.0)
        if blocker is None:
            self._blocked_seconds = 0.0
            return
        if blocker.is_closed and blocker.stopped:
            self._blocked_seconds += seconds
        for attempt in list(self._running):
            if attempt is not blocker.owner:
                attempt.delay += seconds

    def _time_out(self, attempt: Attempt, stall: Stall | None = None) -> None:
        stalls_before = self._running.pop(attempt, None)
        if stalls_before is None:
            return
        if attempt.has_fixture:
            self._winding_up[attempt] = threading.Event()
        self._workers.discard(attempt.worker)
        outcome = attempt.expire() or Outcome(lost(attempt.job, "timeout", "The event loop was blocked."))
        attempt.worker.cancel()
        if not self._is_ended_by_cancelling(outcome.result):
            exit_despite_hung_pool_threads()
            self._queue.on_abandoned_code()
        outcome.stall = stall
        if stall is None:
            self._explain_timeout(attempt, outcome, stalls_before)
        if attempt.has_fixture:
            self._wind_up(attempt, outcome)
        else:
            self._queue.finish(attempt.job, outcome)

    def _explain_timeout(self, attempt: Attempt, outcome: Outcome, stalls_before: float) -> None:
        job, spec = attempt.job, self._run.spec
        limit = spec.timeout_for(job.case) or spec.helper_timeout or 0
        if self._size == 1 or job.max_in_flight == 1:
            outcome.counts_as_incident = True
        elif self._stalls.unexplained_seconds() - stalls_before > limit / 4:
            outcome.stall = "unexplained"
        elif attempt.was_held_up():
            outcome.stall = "crowded"
        else:
            outcome.counts_as_incident = True

    def _is_ended_by_cancelling(self, result: CaseResult) -> bool:
        """Cancelling ends a task, but not a thread, a sync tool, a sync scorer, or code that blocks the loop."""
        open_spans = [span for span in result.trace.spans if span.end_ms is None]
        may_be_in_tool = bool(open_spans) and not isinstance(open_spans[-1], ModelCall)
        return self.uses_loop and not (may_be_in_tool or result.answered or self._stalls.is_stalled)

    def _replace_loop(self) -> None:
        """A case that has timed out still blocks it, and nothing else can start."""
        from .._util.loop import abandon_shared_loop

        self.shut_down()
        abandon_shared_loop()
        self._stalls = StallMonitor()
