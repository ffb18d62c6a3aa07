"""The workers of one process, and the watchdog that holds them to their deadlines."""

import threading
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING

from ..model.result import CaseResult
from ..model.trace import ModelCall
from ..tracing.ambient import context_without_langsmith
from .attempt import Attempt
from .jobs import Job, JobQueue
from .loaded import LoadedRun
from .workers import TaskWorker, ThreadWorker, Worker

if TYPE_CHECKING:
    import asyncio

TICK = 0.01
_STALL_SECONDS = 0.05
"""A longer gap between two heartbeats means that something held the event loop or the GIL."""
_BLOCKED_LOOP_TICKS = 200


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
        """Each with `_stalled_seconds` at its start. Whoever removes one reports it: its worker, or the watchdog."""
        self._stalled_seconds = 0.0
        self._last_heartbeat = perf_counter()
        self._ticks_since_heartbeat = 0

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
        try:
            while worker in self._workers:
                job = queue.take() or self._take_or_go_idle(worker)
                if job is None:
                    await worker.sleep()
                    continue
                attempt = Attempt(job, self._run, worker, queue.on_answer)
                self._running[attempt] = self._stalled_seconds
                outcome = await attempt.run()
                stalled_before = self._running.pop(attempt, None)
                if stalled_before is None:
                    continue
                if outcome.result.status == "timeout":
                    outcome.was_stalled = self._was_stalled(job, stalled_before)
                queue.finish(job, outcome)
        except Exception as error:
            self.internal_error = error

    def wake_workers(self) -> None:
        """Wake or start a worker for each job that is waiting."""
        with self._lock:
            for _ in range(min(self._queue.available(), self._size)):
                if self._idle:
                    self._idle.pop().wake()
                elif len(self._workers) < self._size:
                    self._start_worker()
                else:
                    return

    def tick(self) -> None:
        """The watchdog. To be called every TICK seconds, from a thread that runs no user code."""
        if self.internal_error:
            raise self.internal_error
        now = perf_counter()
        for attempt in list(self._running):
            if attempt.deadline < now:
                self._time_out(attempt)
        # Counted in ticks and not in seconds, so that a pause of the whole process does not look like a blocked loop.
        self._ticks_since_heartbeat += 1
        is_loop_blocked = self._ticks_since_heartbeat > _BLOCKED_LOOP_TICKS
        if not self.uses_loop:
            self._heartbeat()
        elif is_loop_blocked and not self._running and not self._callers_loop:
            self._replace_loop()
        else:
            self.loop().call_soon_threadsafe(self._heartbeat)
        self.wake_workers()

    def shut_down(self) -> None:
        """End the workers. Attempts that are still running are dropped."""
        with self._lock:
            workers = self._workers
            self._workers = set()
        for attempt in list(self._running):
            if self._running.pop(attempt, None) is not None:
                attempt.expire()
                attempt.worker.cancel()
        for worker in workers:
            worker.wake()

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
            if job is None:
                self._idle.append(worker)
            return job

    def _time_out(self, attempt: Attempt) -> None:
        stalled_before = self._running.pop(attempt, None)
        if stalled_before is None:
            return
        self._workers.discard(attempt.worker)
        outcome = attempt.expire()
        assert outcome
        attempt.worker.cancel()
        if not self._is_ended_by_cancelling(outcome.result):
            self._queue.on_abandoned_code()
        outcome.was_stalled = self._was_stalled(attempt.job, stalled_before)
        self._queue.finish(attempt.job, outcome)

    def _is_ended_by_cancelling(self, result: CaseResult) -> bool:
        """Cancelling ends a task, but not a thread, a sync tool, a sync scorer, or code that blocks the loop."""
        open_spans = [span for span in result.trace.spans if span.end_ms is None]
        may_be_in_tool = bool(open_spans) and not isinstance(open_spans[-1], ModelCall)
        return self.uses_loop and not (may_be_in_tool or result.answered or self._current_stall())

    def _was_stalled(self, job: Job, stalled_before: float) -> bool:
        """Whether the process stood still for a quarter of the job's time, with other jobs in it."""
        if self._size == 1 or job.max_in_flight == 1:
            return False
        limit = self._run.spec.timeout_for(job.case) or self._run.spec.helper_timeout or 0
        return self._stalled_seconds + self._current_stall() - stalled_before > limit / 4

    def _current_stall(self) -> float:
        gap = perf_counter() - self._last_heartbeat
        return gap if gap > _STALL_SECONDS else 0.0

    def _heartbeat(self) -> None:
        self._stalled_seconds += self._current_stall()
        self._last_heartbeat = perf_counter()
        self._ticks_since_heartbeat = 0

    def _replace_loop(self) -> None:
        """A case that has timed out still blocks it, and nothing else can start."""
        from .._util.loop import abandon_shared_loop

        self.shut_down()
        self._idle.clear()
        abandon_shared_loop()
        self._heartbeat()
