"""Runs a suite's cases one test at a time, with the agent and the scorers loaded once."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pytest
from msgspec.structs import replace

from .._util.errors import ProctorError
from ..analysis.early_doubts import EarlyDoubts
from ..config.suite import Suite
from ..datasets.loaded import notes_on
from ..engine.executors.base import Executor
from ..engine.executors.factory import create_executor
from ..engine.executors.local import LocalExecutor
from ..engine.jobs import Job
from ..engine.loaded import LoadedRun
from ..engine.reads.watch import ReadWatch
from ..engine.spec import RunSpec
from ..model.case import TestCase
from ..model.report import Conditions, Fingerprint
from ..model.result import CaseResult
from ..runs.baselines import resolve_baseline
from ..runs.confirmation import early_confirmations
from ..runs.lifecycle import Run
from ..store.latest import mark_unstarted
from .messages import RunStart

if TYPE_CHECKING:
    import asyncio


class CollectedSuite(NamedTuple):
    suite: Suite
    cases: list[TestCase]
    is_agent_fixed: bool
    """The command line named the agent, which beats any that a test passes."""


class SuiteRunner:
    """The tests' side of a run. It checks the run and makes its attempts, and `StoredRun` takes the other steps.

    `home` is the folder that pytest was started in. A fixture may have moved to another.
    """

    def __init__(self, collected: CollectedSuite, label: str, home: Path, *, is_marked_test: bool) -> None:
        self.label = label
        self._test = label if is_marked_test else None
        self.suite = collected.suite
        self.selected: set[str] = set()
        self._collected = collected
        self._home = home
        self._run: Run | None = None
        self._agent: object = collected.suite.agent
        self._agent_name = ""
        self._fingerprint: Fingerprint | None = None
        self._load_error: str | None = None
        self._loaded: LoadedRun | None = None
        self._reads: ReadWatch | None = None
        """That of the latest test."""
        self._children: Executor | None = None
        self._has_checked_cases = False
        self._has_sent_start = False

    @functools.cached_property
    def cases(self) -> list[TestCase]:
        return [case for case in self._collected.cases if case.case_id in self.selected]

    @property
    def stopped(self) -> str | None:
        return self._run.guards.stopped if self._run else None

    def load(self, agent: object, scope: pytest.Collector) -> None:
        """Check every case before the first is run. A failure is remembered, so a slow import is not repeated."""
        if self._load_error:
            raise ProctorError(self._load_error)
        if self._collected.is_agent_fixed or agent is None:
            agent = self.suite.agent
        if agent is None:
            raise ProctorError("No agent is named. Pass it, as in evaluate(agent).")
        try:
            if self._run is None:
                run = self._new_run(agent)
                run.check()
                self._run = run
            if self.suite.processes:
                self._load_in_children(agent, scope)
            else:
                self._load_here(agent)
        except ProctorError as error:
            self._load_error = str(error)
            mark_unstarted(self._home)
            raise
        self._agent = agent
        self._has_checked_cases = True

    def attempt(
        self, jobs: list[Job], on_result: Callable[[CaseResult], None], loop: "asyncio.AbstractEventLoop | None"
    ) -> None:
        """Run jobs of one case, with the agent that was loaded last."""
        assert self._run
        if self._loaded:
            # Prepared for each test, so that a recording never answers another test's calls.
            with contextlib.closing(LocalExecutor(self._loaded, loop)) as executor:
                executor.begin([jobs[0].case])
                if self._reads:
                    self._loaded.reads.continue_from(self._reads)
                self._reads = self._loaded.reads
                self._agent_name = self._loaded.agent.name if self._loaded.agent else ""
                self._run.attempt(executor, jobs, on_result)
            return
        assert self._children
        try:
            self._run.attempt(self._children, jobs, on_result)
        except BaseException:  # A child may still be at this case, and would answer the next one with it.
            self.close()
            raise

    def confirming_jobs(
        self, case: TestCase, results: list[CaseResult], confirmations: list[CaseResult]
    ) -> Iterator[Job]:
        if self._run and self._run.baseline and not self.stopped:
            yield from early_confirmations(self._doubts, case, results, confirmations, self._run.spec)

    @functools.cached_property
    def _doubts(self) -> EarlyDoubts:
        assert self._run and self._run.baseline
        baseline = self._run.baseline
        records = (record for record in baseline.records() if record.id in self.selected)
        return EarlyDoubts(records, counts_errors=bool(baseline.grading))

    def start_message(self) -> RunStart | None:
        """What the main process needs to open the run, or None if that has been sent."""
        if self._has_sent_start:
            return None
        self._has_sent_start = True
        run = self._run
        if run is None:  # A fixture has failed first. The run must still have its baseline.
            with contextlib.suppress(ProctorError):
                run = self._new_run(self._agent)
        return RunStart(
            settings=self.suite.replace(agent=self._agent).to_stored(),
            agent_name=self._agent_name,
            fingerprint=self._fingerprint,
            conditions=run.conditions if run else Conditions(),
            cases=[case.storable() for case in self.cases],
            baseline=run.baseline if run else None,
            test=self._test,
            is_whole=len(self.cases) == len(self._collected.cases),
            notes=notes_on(self._collected.cases),
        )

    def close(self) -> None:
        if children := self._children:
            self._children = None
            children.close()

    def _new_run(self, agent: object) -> Run:
        # Only the repeats of one case of a suite file can overlap, so there is no use for more workers than that.
        at_once = 1 if self._test else self.suite.repeats
        suite = self.suite.replace(
            agent=agent,
            concurrency=min(self.suite.concurrency, at_once),
            processes=min(self.suite.processes or 0, at_once),
        )
        with contextlib.chdir(self._home):
            if suite.baseline is None:
                return Run(suite, self.cases)
            return Run(suite, self.cases, baseline=resolve_baseline(suite.baseline, suite, self.cases, self._test))

    def _spec_for(self, agent: object) -> RunSpec:
        assert self._run
        return replace(self._run.spec, agent=agent)

    def _load_here(self, agent: object) -> None:
        assert self._run
        if self._loaded is None:
            self._loaded = LoadedRun(self._spec_for(agent))
            self._loaded.build()
            self._loaded.check(self.cases)
            self._run.check_loaded(self._loaded.info())
            self._fingerprint = self._loaded.fingerprint()
        elif not _is_same(agent, self._agent):  # A fixture makes one for each test.
            self._loaded = self._loaded.with_agent(agent)

    def _load_in_children(self, agent: object, scope: pytest.Collector) -> None:
        assert self._run
        if self._children is None or not _is_same(agent, self._agent):
            self.close()
            self._children = create_executor(self._spec_for(agent), self._run.guards.halt)
            if self._run.baseline:  # Attempts that confirm a flip may follow the last test.
                scope.config.add_cleanup(self.close)
            else:
                scope.addfinalizer(self.close)
            loaded = self._children.prepare(() if self._has_checked_cases else self.cases)
            self._agent_name = loaded.agent_name
            if not self._has_checked_cases:
                self._run.check_loaded(loaded)
                self._fingerprint = self._children.fingerprint()


def _is_same(agent: object, other: object) -> bool:
    """Agents that are merely equal may hold different state. A method is a new object each time it is looked up."""
    if isinstance(agent, str) or inspect.ismethod(agent):
        return agent == other
    return agent is other
