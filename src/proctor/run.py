"""One run from start to end: check, run what is missing, settle flips against a baseline, and report."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .analysis.compare import check_overlap, find_flips, has_clearly_dropped
from .analysis.records import snapshot
from .engine.guards import Guards
from .engine.jobs import Executor, Job, Outcome, Recipe
from .engine.schedule import Schedule
from .model import secrets
from .model.case import TestCase, check_ids
from .model.comparison import Baseline
from .model.errors import ProctorError
from .model.report import RunInfo
from .model.result import CaseResult
from .report import EvalReport, build_report
from .store.folder import RunFolder, check_unused
from .store.ledger import Ledger

if TYPE_CHECKING:
    import asyncio

    from .engine.plan import Plan


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `report` holds the cases that had finished."""

    def __init__(self, report: EvalReport) -> None:
        super().__init__()
        self.report = report


class Run:
    """Set the attributes that apply, then call `start` or `resume` once."""

    baseline: Baseline | None = None
    plan: "Plan | None" = None
    """The recipe, if it has already been loaded in this process."""
    loop: "asyncio.AbstractEventLoop | None" = None
    on_start: Callable[[Path | None, int], None] | None = None
    """Gets the run folder and the number of attempts to run, once everything has been checked."""
    on_result: Callable[[CaseResult], None] | None = None
    answers: Callable[[int], CaseResult] | None = None
    """By slot, stored answers to score instead of calling an agent."""

    def __init__(self, recipe: Recipe, cases: Iterable[TestCase]) -> None:
        secrets.refresh()
        self.cases = cases if isinstance(cases, list) else list(cases)
        check_ids(self.cases)
        self.guards = Guards(recipe.settings)
        self._recipe, self._repeats = recipe, recipe.settings.repeats
        self._report: EvalReport | None = None
        self.is_in_process = recipe.settings.is_in_process

    def start(self, info: RunInfo, out: Path | None = None) -> EvalReport:
        if out:
            check_unused(out)
        if self.baseline:
            check_overlap(self.baseline, ((case.case_id, case.digest()) for case in self.cases))

        @contextlib.contextmanager
        def opening(agent_name: str) -> Iterator[tuple[RunInfo, Ledger]]:
            info.begin(agent_name, self._repeats)
            if out is None:
                yield info, Ledger(len(self.cases) * self._repeats)
                return
            from .store.provenance import git_commit, versions

            info.versions, info.git_commit = versions(), git_commit()
            folder = RunFolder.create(out, info, self.cases, self.baseline)
            with folder.locked():
                ledger = folder.ledger(self.cases)
                if self.plan:
                    ledger.keep_originals()
                yield info, ledger

        return self._execute(opening, ())

    def resume(self, folder: RunFolder, *, retry_errors: bool = False) -> EvalReport:
        if not folder.holds(self.cases):
            raise ProctorError(f"The cases have changed since {folder.path} began. Restore them, or start a new run.")
        self.baseline = folder.baseline()
        with folder.locked():
            ledger = folder.ledger(self.cases)
            self.guards.add_spend(
                sum(each.paid_usd for part in (ledger.results(), ledger.confirmations) for each in part)
            )
            again = self._errors(ledger) if retry_errors else []
            return self._execute(lambda _: contextlib.nullcontext((folder.info, ledger)), again)

    def _execute(self, opening: Callable[[str], Any], again: Sequence[Job]) -> EvalReport:
        executor = self._executor()

        def work() -> None:
            with contextlib.closing(executor):
                agent_name = executor.prepare(self.cases)
                if self.guards.halt.is_set():
                    return
                with opening(agent_name) as (info, ledger), contextlib.closing(ledger):
                    try:
                        self._run_missing(executor, ledger, again)
                        self._confirm_flips(executor, ledger)
                    except ProctorError as error:  # Such as an agent that no longer loads. What has finished stands.
                        self.guards.abort(str(error))
                    finally:
                        self._report = build_report(self.cases, ledger, info, self.baseline, self.guards.stopped)

        try:
            if executor.needs_this_thread(self.cases):
                work()
            else:
                _in_background(work, on_interrupt=self.interrupt)
        except KeyboardInterrupt:
            if self._report is None:
                raise
            self._report.stopped = "It was interrupted."
            raise Interrupted(self._report) from None
        if self._report is None:
            raise ProctorError("The run was cancelled before it began.")
        return self._report

    def interrupt(self) -> None:
        self.guards.abort("It was interrupted.", is_set_up_fault=False)

    def _executor(self) -> Executor:
        settings = self._recipe.settings
        if settings.dask:
            from .engine.cluster import Cluster

            return Cluster(self._recipe, self.guards.halt)
        if settings.processes:
            from .engine.supervisor import Supervisor

            return Supervisor(self._recipe, self.guards.halt)
        from .engine.local import InProcess
        from .engine.plan import Plan

        return InProcess(self.plan or Plan(self._recipe), self.loop)

    def _run_missing(self, executor: Executor, ledger: Ledger, again: Sequence[Job]) -> None:
        missing, cases, repeats, answers = ledger.missing(), self.cases, self._repeats, self.answers
        if self.on_start:
            self.on_start(Path(ledger.path) if ledger.path else None, len(again) + len(missing))

        def jobs() -> Iterator[Job]:
            yield from again
            for slot in missing:
                yield Job(slot, cases[slot // repeats], slot % repeats, stored=answers(slot) if answers else None)

        self._run(executor, ledger, jobs(), len(again) + len(missing))

    def _confirm_flips(self, executor: Executor, ledger: Ledger) -> None:
        """Run each flipped case again until it passes once, or has failed too often for chance."""
        if not self.baseline or self.answers or ledger.missing() or all(each.passed for each in ledger.results()):
            return
        new = snapshot(self.cases, ledger.results())
        if has_clearly_dropped(self.baseline, new):
            return
        by_id = {case.case_id: case for case in self.cases}
        while not self.guards.stopped:
            flips = [flip for flip in find_flips(self.baseline, new, ledger.confirmations) if not flip.confirmed]
            if not flips:
                return
            jobs = [Job(at, by_id[flip.case_id], flip.failures, confirmation=True) for at, flip in enumerate(flips)]
            self._run(executor, ledger, iter(jobs), len(jobs))

    def _run(self, executor: Executor, ledger: Ledger, jobs: Iterator[Job], count: int) -> None:
        def store(job: Job, outcome: Outcome) -> None:
            ledger.add(job.slot, outcome.result)
            if self.on_result:
                self.on_result(outcome.result)

        schedule = Schedule(jobs, count, self._recipe.settings, store, self.guards)
        try:
            if not schedule.done.is_set():
                executor.run(schedule)
        finally:
            schedule.close()

    def _errors(self, ledger: Ledger) -> list[Job]:
        """Jobs that replace the stored errors, and carry on what those spent. A failed scorer needs no new answer."""
        positions = {case.case_id: position for position, case in enumerate(self.cases)}
        jobs = []
        for result in ledger.results():
            position = positions[result.case_id]
            job = Job(position * self._repeats + result.repeat, self.cases[position], result.repeat)
            if result.status == "scorer_error":
                job.stored = result
            elif result.status in ("error", "timeout"):
                job.retries, job.reruns, job.wasted = result.retries + 1, result.reruns, result.known_spend
            else:
                continue
            jobs.append(job)
        return jobs


def _in_background(work: Callable[[], None], on_interrupt: Callable[[], None]) -> None:
    """Ctrl-C lands on the main thread. Working on another means that it never cuts a write or a clean-up short."""
    finished = threading.Event()
    errors: list[BaseException] = []

    def guarded() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
        finally:
            finished.set()

    threading.Thread(target=copy_context().run, args=(guarded,), name="proctor-run", daemon=True).start()
    try:
        while not finished.wait(0.2):  # Windows delivers Ctrl-C only between waits.
            pass
    except BaseException:
        on_interrupt()
        finished.wait()
        raise
    if errors:
        raise errors[0]
