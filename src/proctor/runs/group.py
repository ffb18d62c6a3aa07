"""Ordinary runs of the same cases, which take turns under one concurrency and one cost cap."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from .._util.errors import ProctorError
from .._util.threads import run_in_background
from ..agents.langchain.project import find_project
from ..analysis.race import Race, case_order, verdict_of
from ..analysis.snapshot import is_replay_miss
from ..config.suite import Suite
from ..engine.executors.base import Executor
from ..engine.executors.factory import create_executor
from ..engine.jobs import Job
from ..model.case import TestCase
from ..model.result import CaseResult
from ..store.folder import RunFolder, check_unused, new_folder
from ..store.group import GroupInfo, file_name, read_group, save_group
from .lifecycle import INTERRUPTED, Observer, Run
from .ranking import Ranking, build_ranking
from .report import EvalReport, load_run
from .rescore import prepare_rescore
from .resume import ResumedRun
from .variants import check_kept_apart, own_names, suites_of

_SHORTEST_TURN, _LONGEST_TURN = 2, 16
"""In multiples of the concurrency. A turn ends by waiting for its slowest case, so a longer one wastes less."""


class GroupInterrupted(KeyboardInterrupt):
    """Ctrl-C during a comparison. `ranking` is of the cases that every variant had finished."""

    def __init__(self, ranking: Ranking) -> None:
        super().__init__()
        self.ranking = ranking


class _Member:
    """One variant's open run, with the jobs that it has still to do."""

    def __init__(self, run: Run, executor: Executor, observer: Observer) -> None:
        self.run = run
        self.executor = executor
        self.verdicts: dict[str, list[bool | None]] = {}
        """Of the cases that have all their attempts."""
        self.pending: defaultdict[str, list[Job]] = defaultdict(list)
        self._observer = observer
        self._so_far: defaultdict[str, list[bool | None]] = defaultdict(list)
        for job in run.start()[1]:
            self.pending[job.case.case_id].append(job)
        replaced = {(job.case.case_id, job.repeat) for jobs in self.pending.values() for job in jobs}
        for result in run.results():
            if (result.case_id, result.repeat) not in replaced:
                self._count(result)

    def take_turn(self, case_ids: list[str]) -> None:
        if jobs := [job for case_id in case_ids for job in self.pending.pop(case_id, ())]:
            self.run.attempt(self.executor, jobs, self._store)

    def _store(self, result: CaseResult) -> None:
        self.run.add(result)
        self._count(result)
        self._observer.on_result(result)

    def _count(self, result: CaseResult) -> None:
        if not is_replay_miss(result):
            self._so_far[result.case_id].append(verdict_of(result))
            if len(self._so_far[result.case_id]) == self.run.suite.repeats:
                self.verdicts[result.case_id] = self._so_far.pop(result.case_id)


class Group:
    """`out` holds the folders of the runs, if they have any."""

    def __init__(self, name: str, runs: Mapping[str, Run], *, is_race: bool, out: Path | None) -> None:
        self.runs = runs
        self._info = GroupInfo(name, {variant: file_name(variant) for variant in runs}, is_race)
        self._out = out
        self._directory = os.getcwd()
        self._spent = 0.0
        self._ranking: Ranking | None = None

    @classmethod
    def new(cls, suite: Suite, cases: list[TestCase], out: Path | None) -> Self:
        if out:
            check_unused(out)
        if not cases:
            raise ProctorError("There are no cases to compare the variants on.")
        runs = {}
        for name, each in suites_of(suite).items():
            with _errors_of(name):
                runs[name] = Run(each, cases, out=out and out / file_name(name))
        return cls(suite.run_name or "variants", runs, is_race=suite.race, out=out)

    @classmethod
    def resumed(cls, path: Path, overrides: Suite, *, retry_errors: bool, allow_changes: bool) -> Self:
        """To be called in its own working directory."""
        if overrides.agent is not None:
            raise ProctorError(f"{path} has an agent for each variant. Leave out --agent, or resume one of its runs.")
        info = read_group(path)
        runs = {
            name: ResumedRun.from_folder(
                RunFolder.open(path / folder), overrides, retry_errors=retry_errors, allow_changes=allow_changes
            )
            for name, folder in info.variants.items()
        }
        check_kept_apart([run.suite for run in runs.values()])
        return cls(info.name, runs, is_race=info.race, out=path)

    @classmethod
    def rescored(cls, path: Path, overrides: Suite, corrected: list[TestCase] | None, out: Path | None) -> Self:
        info = read_group(path)
        out = out or new_folder(info.name)
        check_unused(out)
        runs = {}
        for name, folder in info.variants.items():
            own = overrides.replace(**own_names(overrides.replace(name=info.name), name))
            runs[name] = prepare_rescore(load_run(path / folder), own, corrected, out / file_name(name))
        return cls(info.name, runs, is_race=False, out=out)

    @property
    def is_set_up_fault(self) -> bool:
        return any(run.guards.is_set_up_fault for run in self.runs.values())

    def execute(self, observer: Observer | None = None) -> Ranking:
        """Take every step of each run but the push. Ctrl-C raises `GroupInterrupted`."""
        self._check()
        try:
            with contextlib.ExitStack() as stack:
                executors = {}
                for name, run in self.runs.items():
                    with _errors_of(name):
                        executors[name] = create_executor(run.spec, run.guards.halt)
                    stack.callback(executors[name].close)

                def work() -> None:
                    with stack:
                        self._take_steps(executors, observer or Observer())

                if all(executors[name].needs_calling_thread(run.cases) for name, run in self.runs.items()):
                    work()
                else:
                    run_in_background(work, on_interrupt=self._interrupt)
        except KeyboardInterrupt:
            if self._ranking is None:
                raise
            self._ranking.stopped = INTERRUPTED
            raise GroupInterrupted(self._ranking) from None
        assert self._ranking
        return self._ranking

    def _interrupt(self) -> None:
        for run in self.runs.values():
            run.interrupt()

    def _check(self) -> None:
        """Checking a run loads its project's `.env`. That is undone, or other projects' processes would inherit it."""
        projects = (find_project(run.suite.agent) for run in self.runs.values())
        folders = {project and project.folder for project in projects}
        before = dict(os.environ)
        for name, run in self.runs.items():
            with _errors_of(name):
                run.check()
            if len(folders) > 1:
                for variable in os.environ.keys() - before.keys():
                    del os.environ[variable]
                os.environ.update(before)

    def _take_steps(self, executors: Mapping[str, Executor], observer: Observer) -> None:
        agent_names = self._prepare(executors)
        if self._stopped():
            return
        with contextlib.ExitStack() as on_error:
            for name, run in self.runs.items():
                with _errors_of(name):
                    run.open(agent_names[name], executors[name].fingerprint() if self._out else None)
                on_error.callback(run.close)
            members = {name: _Member(run, executors[name], observer) for name, run in self.runs.items()}
            with contextlib.chdir(self._directory):
                if self._out:
                    save_group(self._out, self._info)
                attempts = sum(len(jobs) for each in members.values() for jobs in each.pending.values())
                observer.on_start(self._out, attempts, None)
            on_error.pop_all()
        try:
            self._run_cases(members)
        finally:
            self._ranking = self._finish()

    def _prepare(self, executors: Mapping[str, Executor]) -> dict[str, str]:
        """Load every variant before any is paid for, and return what each agent calls itself."""

        def prepare(name: str) -> str:
            run = self.runs[name]
            with _errors_of(name):
                loaded = executors[name].prepare(run.cases)
                run.check_loaded(loaded)
            return loaded.agent_name

        if any(run.spec.is_in_process or run.spec.dask for run in self.runs.values()):
            return {name: prepare(name) for name in self.runs}
        with ThreadPoolExecutor(len(self.runs)) as threads:
            return dict(zip(self.runs, threads.map(prepare, self.runs), strict=True))

    def _run_cases(self, members: Mapping[str, _Member]) -> None:
        first = next(iter(self.runs.values()))
        order = [first.cases[position].case_id for position in case_order(len(first.cases))]
        verdicts = {name: each.verdicts for name, each in members.items()}
        race = Race(members)
        # A gate is on a whole run, so then the winner of a race goes on alone.
        is_gated = first.suite.has_floor or first.baseline or any(case.must_pass for case in first.cases)
        self._spent = sum(run.guards.spent for run in self.runs.values())
        for number, case_ids in enumerate(_turns(order, first.spec.in_flight / first.suite.repeats)):
            if self._info.race:
                race.advance(order, verdicts)
            if len(race.running) == 1 and not is_gated:
                return
            opener = number % len(race.running)  # Whoever goes first may warm a provider's cache for the others.
            for name in race.running[opener:] + race.running[:opener]:
                with self._turn_of(members[name].run):
                    members[name].take_turn(case_ids)
                if self._stopped():
                    return
        for member in members.values():
            if not self._stopped():
                with self._turn_of(member.run):
                    member.run.confirm(member.executor)

    @contextlib.contextmanager
    def _turn_of(self, run: Run) -> Iterator[None]:
        """The cost cap is the group's, so this run's guards are first told what the others have spent."""
        run.guards.add_spend(self._spent - run.guards.spent)
        try:
            yield
        except ProctorError as error:  # Such as an agent that no longer loads. What has finished stands.
            run.guards.abort(str(error))
        self._spent = run.guards.spent

    def _stopped(self) -> str | None:
        for name, run in self.runs.items():
            if reason := run.guards.stopped:
                cap = run.suite.max_total_cost
                if cap and round(self._spent, 12) >= cap and not self.is_set_up_fault:
                    return f"The variants have spent ${self._spent:.4g} together, and max_total_cost is ${cap:g}."
                return f"{name}: {reason}"
        return None

    def _finish(self) -> Ranking:
        reports: dict[str, EvalReport] = {name: run.finish() for name, run in self.runs.items()}
        ranking = build_ranking(self._info.name, reports, is_race=self._info.race, path=self._out)
        if ranking.partial or ranking.gate_failures or self.is_set_up_fault:
            ranking.stopped = self._stopped()
        if self.is_set_up_fault:
            ranking.exit_code = 2
        return ranking


def _turns(order: list[str], cases_in_flight: float) -> Iterator[list[str]]:
    """They grow with the cases behind them, so that a race overshoots a drop by an eighth at most."""
    done = 0
    while done < len(order):
        size = min(max(done / 8, _SHORTEST_TURN * cases_in_flight), _LONGEST_TURN * cases_in_flight)
        turn = order[done : done + max(1, int(size))]
        done += len(turn)
        yield turn


@contextlib.contextmanager
def _errors_of(variant: str) -> Iterator[None]:
    try:
        yield
    except ProctorError as error:
        raise ProctorError(f"Variant {variant!r}: {error}") from None
