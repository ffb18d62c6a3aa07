"""Runs cases in this process."""

import contextlib
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...model.case import TestCase
from ...model.report import Fingerprint
from ..loaded import LoadedRun
from ..pool import TICK, WorkerPool
from ..scheduler import Scheduler
from ..spec import LoadedInfo
from .base import Executor

if TYPE_CHECKING:
    import asyncio


class LocalExecutor(Executor):
    """`loop` is the caller's event loop, if async code must run there. `owns_run` closes `run` at the end."""

    def __init__(
        self, run: LoadedRun, loop: "asyncio.AbstractEventLoop | None" = None, *, owns_run: bool = False
    ) -> None:
        self._run = run
        self._loop = loop
        self._exit_stack = contextlib.ExitStack()
        self._uses_calling_thread = False
        if owns_run:
            self._exit_stack.callback(run.close)

    def needs_calling_thread(self, cases: Sequence[TestCase]) -> bool:
        """With nothing to time and nothing to overlap, a sync agent runs where a debugger expects it."""
        spec, agent = self._run.spec, self._run.agent
        is_timed = spec.helper_timeout or spec.fixture_timeout or any(case.timeout for case in cases)
        return not is_timed and spec.in_flight == 1 and not (agent and agent.is_async)

    def prepare(self, cases: Sequence[TestCase]) -> LoadedInfo:
        self.begin(cases)
        self._exit_stack.callback(self._run.values.end_run)
        return self._run.info()

    def begin(self, cases: Sequence[TestCase]) -> None:
        """`prepare` for more cases of a run that has begun."""
        self._run.build(self._loop)
        self._run.check(cases)
        self._uses_calling_thread = self.needs_calling_thread(cases)
        self._exit_stack.enter_context(self._run.running())

    def fingerprint(self) -> Fingerprint:
        return self._run.fingerprint()

    def run(self, scheduler: Scheduler) -> None:
        pool = WorkerPool(self._run, scheduler, scheduler.capacity, self._loop)
        if not self._uses_calling_thread:
            _watch(pool, scheduler)
            return
        worker = pool.add_calling_thread()
        worker.propagated += (KeyboardInterrupt,)
        threading.Thread(target=_watch, args=(pool, scheduler), name="proctor-watchdog", daemon=True).start()
        try:
            worker.run(pool.work)
        finally:
            pool.shut_down()
        if pool.internal_error:
            raise pool.internal_error

    def close(self) -> None:
        self._exit_stack.close()


def _watch(pool: WorkerPool, scheduler: Scheduler) -> None:
    try:
        pool.wake_workers()
        while not (scheduler.done.wait(TICK) or scheduler.is_halted):
            pool.tick()
    finally:
        pool.shut_down()
        pool.wait_for_fixtures()
        scheduler.close()
