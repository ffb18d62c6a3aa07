"""Runs cases in child processes, so that a hang or a crash costs only the guilty case."""

import itertools
import math
import queue
import sys
import threading
from collections.abc import Sequence
from time import monotonic

import msgspec

from ..model.case import TestCase
from ..model.errors import ProctorError
from ..model.result import CaseResult, Score
from .jobs import Executor, Job, Outcome, Recipe, always_checked
from .messages import Answered, Checked, Finished, Loaded, Message, Refused, Retiring
from .process import Child, Inbox, pack
from .schedule import Schedule
from .verdict import conclude, lost

START_LIMIT = 300.0
_GRACE = 0.5
_ROUND = 0.02
_MOST_AHEAD = 1000
_CASES_PER_MESSAGE = 1000
_decode = msgspec.json.Decoder(Message).decode_lines


class Supervisor(Executor):
    def __init__(self, recipe: Recipe, halt: threading.Event) -> None:
        self._settings, self._halt = recipe.settings, halt
        self._count = recipe.settings.processes or 1
        self._share = math.ceil(recipe.settings.in_flight / self._count)
        self._briefing = pack([*recipe.import_paths, *sys.path]) + pack((recipe, self._share))
        self._inbox = Inbox()
        self._children: list[Child] = []
        self._unchecked: Sequence[TestCase] = ()
        self._agent_name = ""
        self._schedule: Schedule | None = None
        self._last_round = monotonic()

    def prepare(self, cases: Sequence[TestCase]) -> str:
        self._unchecked = cases
        self._replenish()
        while not (self._halt.is_set() or all(child.is_ready for child in self._children)):
            self._listen()
        return self._agent_name

    def run(self, schedule: Schedule) -> None:
        self._schedule = schedule
        while not (schedule.done.is_set() or schedule.halted):
            if schedule.room() > 0:
                self._replenish()
            self._feed(schedule)
            self._listen()
        if not schedule.done.is_set():  # Halted: keep what the children have already sent.
            for child in self._children:
                child.kill()
            deadline = monotonic() + _GRACE
            while self._children and monotonic() < deadline:
                self._listen()

    def close(self) -> None:
        for child in self._children:
            if child.is_ready and not (child.jobs or child.is_retiring or self._halt.is_set()):
                child.dismiss()
        for child in self._children:
            child.kill()
        self._children.clear()

    def _replenish(self) -> None:
        for _ in range(self._count - sum(not child.is_retiring for child in self._children)):
            self._children.append(child := Child(self._inbox))
            child.send(self._briefing)

    def _feed(self, schedule: Schedule) -> None:
        ahead = sum(child.ahead for child in self._children)
        for child in sorted(self._children, key=lambda child: len(child.jobs)):
            wanted = self._share + child.ahead - len(child.jobs)
            # Quick cases go in batches, since a message for each would cost more than the case.
            if child.is_ready and not child.is_retiring and wanted > child.ahead // 2:
                jobs = list(itertools.islice(iter(lambda: schedule.take(ahead), None), wanted))
                if jobs:
                    child.jobs.update({job.slot: job for job in jobs})
                    child.send(pack(jobs))

    def _listen(self) -> None:
        try:
            child, lines = self._inbox.get(timeout=_ROUND)
        except queue.Empty:
            pass
        else:
            for message in _decode(lines):
                self._handle(child, message)
            if not lines:
                self._bury(child)
        if (now := monotonic()) - self._last_round >= _ROUND:
            self._make_round(now)

    def _handle(self, child: Child, message: Message) -> None:
        schedule = self._schedule
        if isinstance(message, Finished) and schedule:
            child.finished_lately += 1
            child.drafts.pop(message.slot, None)
            schedule.finish(child.jobs.pop(message.slot), message.outcome)
            if child.is_retiring and not child.jobs:
                child.kill()
        elif isinstance(message, Answered):
            child.drafts[message.slot] = message.draft
        elif isinstance(message, Retiring) and schedule:
            child.is_retiring = True
            for slot in sorted(child.jobs.keys() - set(message.slots)):
                schedule.put_back(child.jobs.pop(slot))
        elif isinstance(message, Loaded):
            self._agent_name = message.agent_name
            self._send_for_checking(child, every_case=message.checks_every_case)
        elif isinstance(message, Checked):
            child.is_ready = True
        elif isinstance(message, Refused):
            raise ProctorError(message.reason)

    def _send_for_checking(self, child: Child, *, every_case: bool) -> None:
        cases = iter(self._unchecked) if every_case else filter(always_checked, self._unchecked)
        self._unchecked = ()
        while batch := list(itertools.islice(cases, _CASES_PER_MESSAGE)):
            child.send(pack(batch))
        child.send(pack(None))

    def _make_round(self, now: float) -> None:
        elapsed, self._last_round = now - self._last_round, now
        for child in self._children:
            pace = int(child.finished_lately * _ROUND / elapsed)
            child.ahead, child.finished_lately = min(pace if pace > 1 else 0, _MOST_AHEAD), 0
            if elapsed > _GRACE:  # We were the ones who stood still.
                child.last_heard = now
            child.is_hung = child.is_hung or now - child.last_heard > self._patience(child)
            if child.is_hung or child.has_exited():
                child.kill()  # Also closes its pipe, which something that it forked may be holding open.

    def _patience(self, child: Child) -> float:
        """A child minds its own deadlines. It only falls silent when something in it holds the GIL."""
        if not child.is_ready:
            return START_LIMIT
        limits = [
            job.scorer_timeout(self._settings) if job.slot in child.drafts else job.timeout(self._settings)
            for job in self._in_flight(child)
        ]
        return min(filter(None, limits), default=math.inf) + _GRACE

    def _in_flight(self, child: Child) -> list[Job]:
        return list(itertools.islice(child.jobs.values(), self._share))

    def _bury(self, child: Child) -> None:
        child.kill()
        self._children.remove(child)
        if self._halt.is_set():
            return
        if not child.is_ready:
            cause = f"was not ready within {START_LIMIT:g} s" if child.is_hung else child.cause_of_death()
            raise ProctorError(f"The agent's process {cause} while loading. Run with --processes 0 to debug it.")
        if (schedule := self._schedule) is None:
            return
        in_flight = self._in_flight(child)
        for job in list(child.jobs.values())[len(in_flight) :]:
            schedule.put_back(job)
        if len(in_flight) == 1:
            schedule.finish(in_flight[0], Outcome(self._blame(in_flight[0], child)))
        else:
            schedule.suspect(in_flight)

    def _blame(self, job: Job, child: Child) -> CaseResult:
        if draft := child.drafts.get(job.slot):
            cause = "hung and had to be killed" if child.is_hung else child.cause_of_death()
            return conclude(draft, job.case, {"scorer": Score(None, False, f"its process {cause}.")})
        if child.is_hung:
            timeout = job.timeout(self._settings) or 0
            return lost(
                job, "timeout", f"Timed out after {timeout:g} s, and its process had to be killed.", timeout * 1000
            )
        return lost(job, "error", f"The agent's process {child.cause_of_death()}.")
