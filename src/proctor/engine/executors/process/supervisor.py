"""Runs cases in child processes, so that a hang or a crash costs only the case that caused it."""

import itertools
import math
import pickle
import queue
import sys
import threading
from collections.abc import Iterable, Sequence
from time import monotonic

import msgspec

from ...._util import secrets
from ...._util.errors import ProctorError
from ....model.case import TestCase
from ....model.report import Fingerprint
from ....model.result import CaseResult, Cause, Score
from ...incidents import Incident
from ...jobs import Job, Outcome, Unfinished
from ...scheduler import Scheduler
from ...spec import LoadedInfo, RunSpec
from ...verdict import conclude, fixture_failed, lost
from ..base import Executor
from .handle import ChildHandle, Inbox, pack, pack_jobs
from .messages import (
    Alive,
    Answered,
    Checked,
    Finished,
    InFixture,
    Loaded,
    Message,
    Refused,
    Retiring,
    Secrets,
    Started,
    ToolAskedFor,
    TornDown,
)

LOAD_TIMEOUT = 300.0
_GRACE_SECONDS = 0.5
_CHECK_INTERVAL = 0.02
_MAX_PREFETCH = 1000
_CASES_PER_MESSAGE = 1000
_decode = msgspec.json.Decoder(Message).decode_lines


class ProcessExecutor(Executor):
    def __init__(self, spec: RunSpec, halt: threading.Event) -> None:
        self._spec = spec
        self._halt = halt
        self._child_count = spec.processes or 1
        self._pool_size = math.ceil(spec.in_flight / self._child_count)
        self._first_messages = pack([*spec.import_paths, *sys.path]) + pack((spec, self._pool_size, secrets.known()))
        self._inbox = Inbox()
        self._children: list[ChildHandle] = []
        self._unchecked: Sequence[TestCase] = ()
        self._loaded: Loaded | None = None
        self._checker: ChildHandle | None = None
        self._info = LoadedInfo("", True, True)
        """From the child that has checked the cases."""
        self._scheduler: Scheduler | None = None
        self._last_check = monotonic()

    def prepare(self, cases: Sequence[TestCase]) -> LoadedInfo:
        self._unchecked = cases
        self._start_children()
        while not (self._halt.is_set() or all(child.is_ready for child in self._children)):
            self._poll()
        return self._info

    def fingerprint(self) -> Fingerprint:
        assert self._loaded
        return self._loaded.fingerprint

    def run(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        while not (scheduler.done.is_set() or scheduler.is_halted):
            if scheduler.available() > 0:
                self._start_children()
            self._send_jobs(scheduler)
            self._poll()
        if not scheduler.done.is_set():
            self._halt_children(scheduler)

    def close(self) -> None:
        self._tear_down_fixtures()
        for child in self._children:
            if child.is_ready and not (child.jobs or child.is_retiring or self._halt.is_set()):
                child.ask_to_exit()
        for child in self._children:
            child.kill()
        self._children.clear()

    def _halt_children(self, scheduler: Scheduler) -> None:
        """What they have already sent is kept."""
        children = list(self._children)
        self._tear_down_fixtures()
        for child in children:
            child.kill()
        deadline = monotonic() + _GRACE_SECONDS
        while self._children and monotonic() < deadline:
            self._poll()
        for child in children:
            for slot in sorted(child.ran_tools & child.jobs.keys()):
                job = child.jobs[slot]
                scheduler.on_cut_off(job, child.unscored.get(slot) or lost(job, "error", ""))

    def _tear_down_fixtures(self) -> None:
        """Before children are killed in the middle of their jobs. One that falls silent is killed as ever."""
        for child in self._children:
            if any(child.has_used_server or self._spec.has_fixture(job.case) for job in child.jobs.values()):
                self._ask_to_tear_down(child)
        while any(child.is_tearing_down for child in self._children):
            self._poll()

    def _ask_to_tear_down(self, child: ChildHandle) -> None:
        child.is_tearing_down = True
        child.last_heard = monotonic()
        child.send(pack(None))

    def _retire(self, child: ChildHandle) -> None:
        if child.has_used_server:
            self._ask_to_tear_down(child)
        else:
            child.kill()

    def _start_children(self) -> None:
        """A child is replaced only once it has gone, since it may hold a lock or a port that the next one needs."""
        for _ in range(self._child_count - len(self._children)):
            child = ChildHandle(self._inbox)
            self._children.append(child)
            child.send(self._first_messages)

    def _send_jobs(self, scheduler: Scheduler) -> None:
        prefetch = sum(child.prefetch for child in self._children)
        for child in sorted(self._children, key=lambda child: len(child.jobs)):
            wanted = self._pool_size + child.prefetch - len(child.jobs)
            # Quick cases go in batches, since a message for each would cost more than the case.
            if child.is_ready and not child.is_retiring and wanted > child.prefetch // 2:
                jobs = scheduler.take_many(wanted, prefetch)
                if jobs:
                    child.jobs.update({job.slot: job for job in jobs})
                    child.send(pack_jobs(jobs))

    def _poll(self) -> None:
        try:
            child, lines = self._inbox.get(timeout=_CHECK_INTERVAL)
        except queue.Empty:
            pass
        else:
            for message in _decode(lines):
                self._handle(child, message)
            if not lines:
                self._on_exit(child)
        now = monotonic()
        if now - self._last_check >= _CHECK_INTERVAL:
            self._check_children(now)

    def _handle(self, child: ChildHandle, message: Message) -> None:
        scheduler = self._scheduler
        if isinstance(message, Finished) and scheduler:
            child.finished_since_check += 1
            child.unscored.pop(message.slot, None)
            child.ran_tools.discard(message.slot)
            child.in_fixture.pop(message.slot, None)
            scheduler.finish(child.jobs.pop(message.slot), message.outcome)
            if child.is_retiring and not child.jobs:
                self._retire(child)
        elif isinstance(message, Alive):
            child.has_used_server = message.has_used_server
        elif isinstance(message, ToolAskedFor):
            if message.slot in child.jobs:
                child.ran_tools.add(message.slot)
        elif isinstance(message, InFixture):
            if message.blame and message.slot in child.jobs:
                child.in_fixture[message.slot] = message.blame
            else:
                child.in_fixture.pop(message.slot, None)
        elif isinstance(message, Started) and message.slot in child.jobs:
            child.last_start = Unfinished(child.jobs[message.slot].case, message.state)
        elif isinstance(message, TornDown):
            child.kill()
        elif isinstance(message, Secrets):
            secrets.learn(pickle.loads(message.pickled))
        elif isinstance(message, Answered):
            child.unscored[message.slot] = message.unscored
        elif isinstance(message, Retiring) and scheduler:
            child.is_retiring = True
            for slot in sorted(child.jobs.keys() - set(message.slots)):
                scheduler.put_back(child.jobs.pop(slot))
        elif isinstance(message, Loaded):
            self._loaded = self._loaded or message
            self._checker = self._checker or child
            self._send_for_checking(child, every_case=message.checks_every_case)
        elif isinstance(message, Checked):
            child.is_ready = True
            if child is self._checker:
                self._info = message.info
        elif isinstance(message, Refused):
            raise ProctorError(message.reason)

    def _send_for_checking(self, child: ChildHandle, *, every_case: bool) -> None:
        cases: Iterable[TestCase] = self._unchecked
        self._unchecked = ()
        remaining = iter(cases) if every_case else filter(TestCase.needs_preflight, cases)
        while batch := list(itertools.islice(remaining, _CASES_PER_MESSAGE)):
            child.send(pack(batch))
        child.send(pack(None))

    def _check_children(self, now: float) -> None:
        elapsed = now - self._last_check
        self._last_check = now
        for child in self._children:
            per_interval = int(child.finished_since_check * _CHECK_INTERVAL / elapsed)
            child.prefetch = min(per_interval, _MAX_PREFETCH) if per_interval > 1 else 0
            child.finished_since_check = 0
            if elapsed > _GRACE_SECONDS:  # This process was paused, so the child's silence says nothing about it.
                child.last_heard = now
            if now - child.last_heard > self._longest_silence(child):
                child.is_hung = True
            if child.is_hung or child.has_exited():
                child.kill()  # Also closes its pipe, which something that it forked may be holding open.

    def _longest_silence(self, child: ChildHandle) -> float:
        """A child enforces its own deadlines. It only falls silent when something in it holds the GIL."""
        if not child.is_ready:
            return LOAD_TIMEOUT
        if child.is_tearing_down:  # Long enough to finish a set-up, and then tear it down.
            return 2 * (self._spec.fixture_patience + _GRACE_SECONDS)
        longest = math.inf
        for job in self._in_flight(child):
            is_scoring = job.slot in child.unscored
            timeout = self._spec.helper_timeout if is_scoring else self._spec.timeout_for(job.case)
            if job.slot in child.in_fixture:
                timeout = self._spec.fixture_limit
            longest = min(longest, timeout or math.inf)
        return longest + _GRACE_SECONDS

    def _in_flight(self, child: ChildHandle) -> list[Job]:
        return list(itertools.islice(child.jobs.values(), self._pool_size))

    def _on_exit(self, child: ChildHandle) -> None:
        child.expect_exit()  # Its pipe closes a moment before it ends. Killing it now would hide why it did.
        child.kill()
        self._children.remove(child)
        if self._halt.is_set() or child.is_tearing_down:
            return
        if not child.is_ready:
            cause = f"was not ready within {LOAD_TIMEOUT:g} s" if child.is_hung else child.describe_exit()
            raise ProctorError(f"The agent's process {cause} while loading. Run with --processes 0 to debug it.")
        scheduler = self._scheduler
        if scheduler is None:
            return
        in_flight = self._in_flight(child)
        for job in list(child.jobs.values())[len(in_flight) :]:
            scheduler.put_back(job)
        if in_flight and child.last_start:
            scheduler.note_unfinished(child.last_start)
        if len(in_flight) == 1:
            result = self._result_of_crash(in_flight[0], child)
            scheduler.finish(in_flight[0], Outcome(result, counts_as_incident=True))
        elif in_flight:
            for job in in_flight:
                job.stored = child.unscored.get(job.slot, job.stored)  # Only its scorers need to run again.
            scheduler.after_crash(_incident(child), in_flight, child.ran_tools)

    def _result_of_crash(self, job: Job, child: ChildHandle) -> CaseResult:
        unscored = child.unscored.get(job.slot)
        ending = "hung and had to be killed" if child.is_hung else child.describe_exit()
        cause: Cause = "other" if child.is_hung else "crash"
        if blame := child.in_fixture.get(job.slot):
            return fixture_failed(unscored or lost(job, "error", ""), f"{blame}: its process {ending}.", cause)
        if unscored:
            return conclude(unscored, job.case, {"scorer": Score(None, False, f"its process {ending}.")}, cause)
        if child.is_hung:
            timeout = self._spec.timeout_for(job.case) or 0
            reason = f"Timed out after {timeout:g} s, and its process had to be killed."
            return lost(job, "timeout", reason, timeout * 1000)
        return lost(job, "error", f"The agent's process {ending}.", cause=cause)


def _incident(child: ChildHandle) -> Incident:
    if child.is_hung:
        return Incident("timeout", "The agent's process hung and had to be killed")
    return Incident("error", f"The agent's process {child.describe_exit()}")
