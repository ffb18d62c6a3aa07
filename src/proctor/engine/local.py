"""Runs cases in this process."""

import contextlib
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..model.case import TestCase
from ..model.result import CaseResult
from .crew import TICK, Crew
from .jobs import Job
from .plan import Plan
from .schedule import Schedule

if TYPE_CHECKING:
    import asyncio


class _Direct:
    """A schedule as a crew's source. There is no supervisor to tell of trouble."""

    def __init__(self, schedule: Schedule) -> None:
        self.take, self.finish, self.room = schedule.take, schedule.finish, schedule.room

    def scoring(self, job: Job, draft: CaseResult) -> None:
        pass

    def strayed(self) -> None:
        pass


class InProcess:
    def __init__(self, plan: Plan, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        self._plan, self._loop = plan, loop
        self._exits = contextlib.ExitStack()
        self._on_this_thread = False

    def needs_this_thread(self, cases: Sequence[TestCase]) -> bool:
        """With nothing to time and nothing to overlap, a sync agent runs where a debugger expects it."""
        plan, settings = self._plan, self._plan.settings
        untimed = not (settings.timeout or settings.scorer_timeout or any(case.timeout for case in cases))
        self._on_this_thread = untimed and settings.in_flight == 1 and not (plan.agent and plan.agent.is_async)
        return self._on_this_thread

    def prepare(self, cases: Sequence[TestCase]) -> str:
        self._plan.check(cases)
        self._exits.enter_context(self._plan.active())
        return self._plan.agent.name if self._plan.agent else ""

    def run(self, schedule: Schedule) -> None:
        crew = Crew(self._plan, _Direct(schedule), schedule.capacity, self._loop)
        if not self._on_this_thread:
            return _watch(crew, schedule)
        worker = crew.enlist_this_thread()
        worker.passes_on += (KeyboardInterrupt,)
        threading.Thread(target=_watch, args=(crew, schedule), name="proctor-watchdog", daemon=True).start()
        worker.work()
        if crew.failure:
            raise crew.failure
        return None

    def close(self) -> None:
        self._exits.close()


def _watch(crew: Crew, schedule: Schedule) -> None:
    try:
        crew.rouse()
        while not (schedule.done.wait(TICK) or schedule.halted):
            crew.tick()
    finally:
        schedule.close()
        crew.disband()
