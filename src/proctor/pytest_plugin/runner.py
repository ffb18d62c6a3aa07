"""Runs a suite's cases one test at a time, with the agent and the scorers loaded once."""

import contextlib
import copy
import functools
import inspect
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pytest
from msgspec.structs import replace

from ..agents import as_agent
from ..analysis.compare import check_overlap
from ..analysis.stats import failures_needed
from ..engine.guards import Guards
from ..engine.jobs import Executor, Job, Recipe
from ..engine.local import InProcess
from ..engine.plan import Plan
from ..engine.schedule import Schedule
from ..engine.supervisor import Supervisor
from ..model.case import TestCase
from ..model.comparison import Baseline, CaseRecord
from ..model.errors import ProctorError
from ..model.result import CaseResult
from ..suite import Suite
from .storage import Opening

if TYPE_CHECKING:
    import asyncio

_ENOUGH_BROKEN = 5
"""Once this many cases are shown to be broken, further flips are not worth paying to confirm."""


@dataclass
class Source:
    """A suite as it was collected."""

    suite: Suite
    cases: list[TestCase]
    agent: Any
    """The one that the settings name, if they do."""
    is_agent_fixed: bool
    """The command line named the agent, which beats any that a test passes."""


class Runner:
    def __init__(self, source: Source, label: str, config: pytest.Config) -> None:
        self.label, self.suite, self._source = label, source.suite, source
        self.selected: set[str] = set()
        self.guards = Guards(self.suite)
        self._home = config.invocation_params.dir
        # Only the repeats of one case can overlap, so there is no use for more workers than that.
        self._settings = replace(
            self.suite,
            concurrency=min(self.suite.concurrency, self.suite.repeats),
            processes=min(self.suite.processes or 0, self.suite.repeats),
        )
        self._agent: Any = None
        self._agent_name = ""
        self._refusal: str | None = None
        self._plan: Plan | None = None
        self._supervisor: Supervisor | None = None
        self._baseline: Baseline | None = None
        self._paired: dict[str, CaseRecord] = {}
        self._broken = 0
        self._is_ready = self._is_opened = False

    @functools.cached_property
    def cases(self) -> list[TestCase]:
        return [case for case in self._source.cases if case.case_id in self.selected]

    def load(self, agent: Any, scope: pytest.Collector) -> None:
        """Check every case before the first is run. A refusal is repeated, rather than a slow import."""
        if self._refusal:
            raise ProctorError(self._refusal)
        if self._source.is_agent_fixed or agent is None:
            agent = self._source.agent
        if agent is None:
            raise ProctorError("No agent is named. Pass it, as in evaluate(agent).")
        try:
            if not self._is_ready:
                self._check_settings(agent)
            if self._settings.processes:
                self._load_elsewhere(agent, scope)
            else:
                self._load_here(agent)
        except ProctorError as error:
            self._refusal = str(error)
            raise
        self._agent, self._is_ready = agent, True

    def run(self, case: TestCase, results: list[CaseResult], loop: "asyncio.AbstractEventLoop | None") -> None:
        """Add each repeat to `results`, and the attempts that tell a flip from chance."""
        with self._executor(case, loop) as executor:
            self._attempt(executor, [Job(repeat, case, repeat) for repeat in range(self.suite.repeats)], results)
            if not self.has_flipped(case, results) or self._broken >= _ENOUGH_BROKEN:
                return
            needed = failures_needed(self._paired[case.case_id].attempts, len(self._paired))
            while len(results) < needed and not (results[-1].passed or self.guards.stopped):
                self._attempt(executor, [Job(0, case, len(results), confirmation=True)], results)
            self._broken += not results[-1].passed

    def has_flipped(self, case: TestCase, results: list[CaseResult]) -> bool:
        before = self._paired.get(case.case_id)
        return bool(before and before.passes == before.attempts and not any(result.passed for result in results))

    def opening(self) -> Opening | None:
        """What the run folder begins with. It is given once."""
        if self._is_opened:
            return None
        self._is_opened = True
        reference = self._agent if isinstance(self._agent, str) else None if self._is_ready else self.suite.agent
        info = replace(self.suite, agent=reference).info()
        info.agent = info.agent or self._agent_name
        if not self._is_ready:  # A fixture has failed first. The run must still have its baseline.
            with contextlib.suppress(ProctorError):
                self._check_settings(object())
        return Opening(info, [case.storable() for case in self.cases], self._baseline)

    def close(self) -> None:
        if supervisor := self._supervisor:
            self._supervisor = None
            supervisor.close()

    def _check_settings(self, agent: Any) -> None:
        with contextlib.chdir(self._home):  # Where `latest` is, wherever a fixture has moved to.
            self._baseline = self.suite.new_run(self.cases, agent).baseline
        if self._baseline:
            digests = {case.case_id: case.digest() for case in self.cases}
            check_overlap(self._baseline, digests.items())
            self._paired = {each.id: each for each in self._baseline.cases if digests.get(each.id) == each.digest}

    def _recipe(self, agent: Any) -> Recipe:
        with contextlib.chdir(self._home):
            return self._settings.recipe(agent)

    def _load_here(self, agent: Any) -> None:
        if self._plan is None:
            self._plan = Plan(self._recipe(agent))
            self._plan.check(self.cases)
        elif not _is_same(agent, self._agent):  # A fixture makes one for each test. The scorers stay as they are.
            self._plan = copy.copy(self._plan)
            self._plan.agent = as_agent(agent)

    def _load_elsewhere(self, agent: Any, scope: pytest.Collector) -> None:
        if self._supervisor is None or not _is_same(agent, self._agent):
            self.close()
            self._supervisor = Supervisor(self._recipe(agent), threading.Event())
            scope.addfinalizer(self.close)
            self._agent_name = self._supervisor.prepare(() if self._is_ready else self.cases)

    @contextlib.contextmanager
    def _executor(self, case: TestCase, loop: "asyncio.AbstractEventLoop | None") -> Iterator[Executor]:
        if self._plan:  # Opened for each test, so that a recording never answers another test's calls.
            with contextlib.closing(InProcess(self._plan, loop)) as executor:
                executor.needs_this_thread([case])
                self._agent_name = executor.prepare([case])
                yield executor
            return
        assert self._supervisor
        try:
            yield self._supervisor
        except BaseException:  # Its process may still be at this case, and would answer the next one with it.
            self.close()
            raise

    def _attempt(self, executor: Executor, jobs: list[Job], results: list[CaseResult]) -> None:
        schedule = Schedule(
            iter(jobs), len(jobs), self._settings, lambda _, outcome: results.append(outcome.result), self.guards
        )
        with contextlib.closing(schedule):
            executor.run(schedule)


def _is_same(agent: Any, other: Any) -> bool:
    """Agents that are merely equal may hold different state. A method is a new object each time it is looked up."""
    return agent is other or ((isinstance(agent, str) or inspect.ismethod(agent)) and agent == other)
