"""The Python interface."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from .engine.jobs import Recipe
from .engine.plan import Plan
from .model.case import TestCase
from .model.errors import ProctorError
from .model.report import RunInfo
from .model.result import CaseResult
from .report import EvalReport, RunLike, as_baseline
from .run import Run
from .scorers.panel import as_list
from .settings import Settings
from .store.folder import RunFolder
from .suite import Suite

_Folder = str | os.PathLike[str]


class EvalHarness:
    """Runs an agent against cases.

    `agent_fn` is a function, a LangChain runnable, a URL, or a reference such as `"agent.py:graph"`.
    `scorer` is one or a list, and `pricing` is USD per 1,000 tokens. `timeout` is in seconds per case.
    The other keywords are the settings of a suite file, which docs/settings.md lists.
    """

    def __init__(
        self,
        agent_fn: Any,
        scorer: Any = None,
        pricing: Mapping[str, Any] | None = None,
        timeout: float | None = 30.0,
        *,
        concurrency: int = 1,
        repeats: int = 1,
        pass_threshold: float = 1.0,
        **settings: Any,
    ) -> None:
        if agent_fn is None:
            raise ProctorError("The agent is None. Pass a function, a runnable or a URL.")
        settings.update(
            pricing=pricing, timeout=timeout, concurrency=concurrency, repeats=repeats, pass_threshold=pass_threshold
        )
        self.settings = Settings.parse(settings, "EvalHarness")
        self._recipe = Recipe(agent_fn, as_list(scorer), self.settings)
        self._plan = Plan(self._recipe) if self.settings.is_in_process else None

    def run_case(self, case: TestCase) -> CaseResult:
        """One attempt, whatever `repeats` is."""
        run = self._run([case], replace(self._recipe, settings=replace(self.settings, repeats=1)))
        report = run.start(RunInfo())
        if not report.case_results:
            raise ProctorError(report.stopped or "The case did not run.")
        return report.case_results[0]

    def run_suite(
        self, cases: Iterable[TestCase], *, out: _Folder | None = None, baseline: RunLike | None = None
    ) -> EvalReport:
        """Files are written only when there is an `out` folder. A `baseline` sets the report's `comparison`."""
        return self._start(self._run(cases), out, baseline)

    async def arun_suite(
        self, cases: Iterable[TestCase], *, out: _Folder | None = None, baseline: RunLike | None = None
    ) -> EvalReport:
        """Like `run_suite`, with async agents and scorers on the caller's event loop."""
        import asyncio
        from contextvars import copy_context

        from . import loop

        run = self._run(cases)
        run.loop = loop.borrow_running_loop()
        try:
            return await run.loop.run_in_executor(loop.executor, copy_context().run, self._start, run, out, baseline)
        except asyncio.CancelledError:
            run.interrupt()
            raise

    def resume(self, run: _Folder, cases: Iterable[TestCase], *, retry_errors: bool = False) -> EvalReport:
        """Run what a stored run of these same cases is missing."""
        folder = RunFolder.open(run)
        if folder.info.repeats != self.settings.repeats:
            raise ProctorError(f"{folder.path} was begun with repeats={folder.info.repeats}. Use the same here.")
        return self._run(cases).resume(folder, retry_errors=retry_errors)

    def _run(self, cases: Iterable[TestCase], recipe: Recipe | None = None) -> Run:
        if isinstance(cases, str | os.PathLike | TestCase):
            raise ProctorError("Pass a list of cases. load_cases(path) reads one from a file.")
        run = Run(recipe or self._recipe, list(cases))
        run.plan = self._plan
        return run

    def _start(self, run: Run, out: _Folder | None, baseline: RunLike | None) -> EvalReport:
        agent = self._recipe.agent if isinstance(self._recipe.agent, str) else None
        info = Suite(**asdict(self.settings), agent=agent, scorers=self._recipe.scorers).info()
        run.baseline = None if baseline is None else as_baseline(baseline)
        return run.start(info, None if out is None else Path(out))
