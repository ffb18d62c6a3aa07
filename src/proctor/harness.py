"""The Python interface."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Never

from ._util.errors import ProctorError
from .config.cases import CaseLike, as_cases
from .config.settings import DEFAULTS, Settings
from .config.suite import Suite
from .engine.executors.local import LocalExecutor
from .engine.loaded import LoadedRun
from .model.result import CaseResult
from .runs.lifecycle import Run
from .runs.report import EvalReport, RunLike
from .runs.resume import ResumedRun
from .store.folder import RunFolder

if TYPE_CHECKING:
    import asyncio

    from .runs.ranking import Ranking

StrPath = str | os.PathLike[str]


class EvalHarness:
    """Runs an agent against cases.

    `agent_fn` is a function, a LangChain runnable, a URL, a chat model's name, a `langgraph.json`, or a reference such
    as `"agent.py:graph"`. `scorer` is one or a list, `pricing` is USD per 1,000 tokens, and `timeout` is seconds per
    case. Each keyword is the setting of that name in docs/settings.md.
    """

    def __init__(
        self,
        agent_fn: object,
        scorer: object = None,
        pricing: Mapping[str, object] | None = DEFAULTS.pricing,
        timeout: float | None = DEFAULTS.timeout,
        *,
        scorer_timeout: float | None = DEFAULTS.scorer_timeout,
        concurrency: int = DEFAULTS.concurrency,
        repeats: int = DEFAULTS.repeats,
        pass_threshold: float = DEFAULTS.pass_threshold,
        report_only: str | list[str] = DEFAULTS.report_only,
        processes: int | None = DEFAULTS.processes,
        dask: str | None = DEFAULTS.dask,
        retries: int = DEFAULTS.retries,
        tools_safe_to_repeat: bool = DEFAULTS.tools_safe_to_repeat,
        max_total_cost: float | None = DEFAULTS.max_total_cost,
        fail_fast: bool = DEFAULTS.fail_fast,
        collect: bool = DEFAULTS.collect,
        min_pass_rate: float | None = DEFAULTS.min_pass_rate,
        metrics: object = DEFAULTS.metrics,
        min_metrics: Mapping[str, float] = DEFAULTS.min_metrics,
        max_cost_growth: float | None = DEFAULTS.max_cost_growth,
        record: StrPath | None = DEFAULTS.record,
        replay: StrPath | None = DEFAULTS.replay,
        replay_ignore: str | list[str] = DEFAULTS.replay_ignore,
        replay_tools: str | list[str] = DEFAULTS.replay_tools,
        harmless: str | list[str] = DEFAULTS.harmless,
        mock_tools: Mapping[str, object] = DEFAULTS.mock_tools,
        fixture: object = DEFAULTS.fixture,
        fixture_timeout: float | None = DEFAULTS.fixture_timeout,
        judge_model: object = DEFAULTS.judge_model,
        simulated_user: object = DEFAULTS.simulated_user,
        answer_path: str | None = DEFAULTS.answer_path,
        configurable: Mapping[str, object] = DEFAULTS.configurable,
        ambient_tracing: bool = DEFAULTS.ambient_tracing,
        **misspelt: Never,
    ) -> None:
        settings = {name: value for name, value in locals().items() if name in Settings.model_fields}
        if misspelt:  # Caught here so that the error can suggest the right name.
            Settings.parse(misspelt, "EvalHarness")
            settings |= misspelt
        if agent_fn is None:
            raise ProctorError("The agent is None. Pass a function, a runnable or a URL.")
        self.settings = Suite.parse({**settings, "agent": agent_fn, "scorers": scorer}, "EvalHarness")
        spec = self.settings.to_spec()
        self._loaded = LoadedRun(spec) if spec.is_in_process else None

    def run_case(self, case: CaseLike) -> CaseResult:
        """One attempt, whatever `repeats` is. It has no gate, so the gate's settings do not apply."""
        suite = self.settings.replace(repeats=1, min_pass_rate=None, max_cost_growth=None, metrics=[], min_metrics={})
        report = self._execute(Run(suite, as_cases([case]), may_be_unchecked=True))
        if not report.case_results:
            raise ProctorError(report.stopped or "The case did not run.")
        return report.case_results[0]

    def run_suite(
        self, cases: Iterable[CaseLike], *, out: StrPath | None = None, baseline: RunLike | None = None
    ) -> EvalReport:
        """Files are written only when there is an `out` folder. A `baseline` sets the report's `comparison`."""
        return self._execute(self._new_run(cases, out, baseline))

    async def arun_suite(
        self, cases: Iterable[CaseLike], *, out: StrPath | None = None, baseline: RunLike | None = None
    ) -> EvalReport:
        """Like `run_suite`, with async agents and scorers on the caller's event loop."""
        import asyncio

        from ._util.loop import run_beside_loop

        run = self._new_run(cases, out, baseline)
        running = asyncio.ensure_future(run_beside_loop(lambda loop: self._execute(run, loop)))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            run.interrupt()
            if any(map(run.spec.has_fixture, run.cases)):  # Tear-down needs the loop, which may be about to close.
                await asyncio.wait([running])
            running.cancel()
            raise

    def resume(
        self, run: StrPath, cases: Iterable[CaseLike], *, retry_errors: bool = False, allow_changes: bool = False
    ) -> EvalReport:
        """Run what a stored run of these same cases is missing.

        It is refused if the agent, the scorers or the settings have changed. `allow_changes` insists.
        """
        folder = RunFolder.open(run)
        resumed = ResumedRun(
            folder, self.settings, as_cases(cases), retry_errors=retry_errors, allow_changes=allow_changes
        )
        return self._execute(resumed)

    def _new_run(self, cases: Iterable[CaseLike], out: StrPath | None, baseline: RunLike | None) -> Run:
        folder = None if out is None else Path(out)
        return Run(self.settings, as_cases(cases), out=folder, baseline=baseline, keep_objects=bool(self._loaded))

    def _execute(self, run: Run, loop: "asyncio.AbstractEventLoop | None" = None) -> EvalReport:
        executor = LocalExecutor(self._loaded, loop) if self._loaded else None
        return run.execute(executor)


def compare_agents(
    agents: Mapping[str, object],
    cases: Iterable[CaseLike],
    scorer: object = None,
    *,
    race: bool = False,
    out: StrPath | None = None,
    **settings: object,
) -> "Ranking":
    """Run each agent on the same cases, and tell which are worse than chance explains.

    An agent is what `EvalHarness` takes, or a mapping with `agent`, `params` and `environ`. A `race` drops each one
    as soon as it is shown to be worse. `settings` are the keywords of `EvalHarness`.
    """
    from .runs.group import Group

    if not (isinstance(agents, Mapping) and agents):
        raise ProctorError('Give the agents by name, as in {"mini": mini, "big": big}.')
    suite = Suite.parse({**settings, "variants": agents, "scorer": scorer, "race": race}, "compare_agents")
    group = Group.new(suite, suite.select(as_cases(cases, suite.fields)), None if out is None else Path(out))
    ranking = group.execute()
    for name, run in group.runs.items():
        run.publish(ranking.reports[name])
    return ranking
