"""A run from start to end. Python, the CLI, pytest and Harnest all take these same steps:

    check -> open -> run_cases -> confirm -> finish -> publish

`execute` takes the first five in one call. pytest takes them one by one, since it decides when each case runs.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from .._util import secrets
from .._util.errors import ProctorError
from .._util.threads import run_in_background
from ..agents.langchain.project import find_project
from ..analysis.compare import PairedRuns
from ..analysis.pairs import check_overlap
from ..config.suite import Suite
from ..datasets.loaded import notes_on
from ..engine.data_files import data_digests, digest_of_file, was_written_since
from ..engine.executors.base import Executor, RunsJobs
from ..engine.executors.factory import create_executor
from ..engine.guards import Guards
from ..engine.jobs import Job, Outcome
from ..engine.scheduler import Scheduler
from ..engine.spec import LoadedInfo
from ..model.case import TestCase, check_ids
from ..model.metrics import Measurement
from ..model.report import Conditions, Fingerprint, RunInfo
from ..model.result import CaseResult, Read
from ..store.folder import RunFolder, check_unused
from ..store.recording import Recording
from ..store.results import ResultStore
from ..store.results_file import ResultFile
from .baselines import resolve_baseline
from .case_code import with_case_code
from .confirmation import confirmation_rounds
from .listing import save_summary
from .measuring import RunMetrics
from .publishing import Publisher
from .records import ComparedRun
from .report import EvalReport, RunLike, build_report

INTERRUPTED = "It was interrupted."


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `report` holds the cases that had finished."""

    def __init__(self, report: EvalReport) -> None:
        super().__init__()
        self.report = report


class Observer:
    """Follows a run. The methods may be called on any thread, but never two at once."""

    def on_start(self, folder: Path | None, attempts: int, experiment_url: str | None) -> None:
        """Everything has been checked, and this many attempts are about to run."""

    def on_result(self, result: CaseResult) -> None:
        """A result has been stored."""


class Run:
    """One use of a suite on some cases.

    `out` is the run folder; with none, the results stay in memory. `baseline` replaces the suite's.
    `answers` are stored results, one for each attempt, to score instead of calling an agent. They are
    `agent_name`'s, from the folder `rescored_from`. `may_be_unchecked` runs cases even if none has a check.
    `keep_objects` keeps answers that are not plain data as they are, in the report of a run that has a folder.
    """

    info: RunInfo
    left_out: int | None = None
    """As in `RunInfo`."""
    _results: ResultStore

    def __init__(
        self,
        suite: Suite,
        cases: list[TestCase],
        *,
        out: Path | None = None,
        baseline: RunLike | None = None,
        answers: Sequence[CaseResult] | None = None,
        agent_name: str = "",
        rescored_from: str | None = None,
        keep_objects: bool = False,
        may_be_unchecked: bool = False,
    ) -> None:
        check_ids(cases)
        suite.check_is_one_run()
        if baseline is None:
            baseline = suite.baseline
        if suite.collect:
            suite.replace(baseline=baseline).check_no_gate("A run that collects answers has no verdict")
        self.suite = suite
        self.spec = suite.to_spec()
        self.cases = cases
        self.baseline = None if baseline is None else resolve_baseline(baseline, suite, cases)
        self.guards = Guards(self.spec)
        self.notes = list(notes_on(cases))
        self.conditions = Conditions()
        """Known after `check_loaded`."""
        self._out = out
        self._answers = answers
        self._agent_name = agent_name
        self._rescored_from = rescored_from
        self._keep_objects = keep_objects
        self._may_be_unchecked = may_be_unchecked
        self._directory = os.getcwd()
        """What the run's paths are relative to. An agent in this process may move to another."""
        self._first_secrets = secrets.known() if suite.record else None
        self._observer = Observer()
        self._reads: list[Read] = []
        """Those that results have brought."""
        self._metrics = RunMetrics(suite, self.spec, cases)
        self._folder_in_use: RunFolder | None = None
        self._publisher = Publisher(suite)
        self._exit_stack = contextlib.ExitStack()
        self._paired: PairedRuns | None = None
        self._report: EvalReport | None = None

    def execute(self, executor: Executor | None = None, observer: Observer | None = None) -> EvalReport:
        """Take every step but the push. Ctrl-C raises `Interrupted`."""
        self.check()
        self._observer = observer or self._observer
        executor = executor or create_executor(self.spec, self.guards.halt)
        try:
            if executor.needs_calling_thread(self.cases):
                self._take_steps(executor)
            else:
                run_in_background(functools.partial(self._take_steps, executor), on_interrupt=self.interrupt)
        except KeyboardInterrupt:
            if self._report is None:
                raise
            self._report.stopped = INTERRUPTED
            raise Interrupted(self._report) from None
        if self._report is None:
            raise ProctorError("The run was cancelled before it began.")
        return self._report

    def interrupt(self) -> None:
        """From any thread: stop now, and keep what has finished."""
        self.guards.abort(INTERRUPTED, is_set_up_fault=False)

    def _take_steps(self, executor: Executor) -> None:
        with contextlib.closing(executor):
            loaded = executor.prepare(self.cases)
            if self.guards.halt.is_set():
                return
            self.check_loaded(loaded)
            self.open(loaded.agent_name, executor.fingerprint() if self._out else None)
            try:
                self.run_cases(executor)
                self.confirm(executor)
            except ProctorError as error:  # Such as an agent that no longer loads. What has finished stands.
                self.guards.abort(str(error))
            finally:
                self._report = self.finish()

    # The steps

    def check(self) -> None:
        """Raise ProctorError for any mistake that shows before the agent is loaded."""
        if self.suite.agent is None and self._answers is None:
            raise ProctorError("No agent is named. Pass --agent file.py:name, or put `agent:` in a suite file.")
        if project := find_project(self.suite.agent):  # This process masks its secrets too, and may push with its key.
            project.load_environment()
        self._check_folder_and_baseline()
        with contextlib.chdir(self._directory):
            self._metrics.check()
        self._publisher.check()

    def check_loaded(self, loaded: LoadedInfo) -> None:
        """Raise ProctorError if every case would fail for want of a check, after being paid for."""
        with contextlib.chdir(self._directory):
            self.conditions = with_case_code(loaded.conditions, self.cases, self.spec.import_paths)
        is_calibration = self._answers is not None and not self._rescored_from
        if is_calibration or self._may_be_unchecked or self.suite.collect or loaded.judges_any_answer:
            return
        if self.cases and not any(case.has_checks(loaded.judges_expected_values) for case in self.cases):
            if self._rescored_from:
                raise ProctorError(
                    "No case has anything to check. Give the rescore --cases with expectations, "
                    "or a --scorer that needs no expected value."
                )
            raise ProctorError(
                "No case has anything to check. Give the cases an expected value, an expectation such as `contains`, "
                "or a scorer that needs neither. To name the column of expected values, use --field expected=COLUMN. "
                "To only store the answers, use --collect."
            )

    def open(self, agent_name: str, fingerprint: Fingerprint | None) -> None:
        """Create the place for the results. `agent_name` is what the loaded agent calls itself."""
        with contextlib.chdir(self._directory):
            if fingerprint:
                fingerprint.data = data_digests(fingerprint.files)
            self._open(agent_name, fingerprint)

    def _open(self, agent_name: str, fingerprint: Fingerprint | None) -> None:
        settings = self.suite.to_stored()
        self.info = RunInfo.new(
            name=self.suite.run_name or agent_name or "run",
            agent=str(settings.get("agent") or self._agent_name or agent_name),
            repeats=self.suite.repeats,
            settings=settings,
        )
        self.info.left_out = self.left_out
        self.info.notes = self.notes
        self.info.set_conditions(self.conditions)
        if self._out:
            from ..store.provenance import git_commit, versions

            self.info.versions = versions()
            self.info.git_commit = git_commit()
            self.info.fingerprint = fingerprint
            self.info.rescored_from = self._rescored_from
        self._publisher.open(self.info, self.cases, self._out and self._out.absolute())
        if self._out is None:
            self._results = ResultStore(len(self.cases) * self.suite.repeats)
            return
        try:
            self._open_folder(RunFolder.create(self._out, self.info, self.cases, self.baseline))
        except BaseException:
            self._publisher.discard()
            raise

    def run_cases(self, executor: Executor) -> None:
        """Run each attempt that has no result yet."""
        count, jobs = self.start()
        path = self._results.path
        with contextlib.chdir(self._directory):
            self._observer.on_start(Path(path) if path else None, count, self._publisher.url)
        self._run_jobs(executor, jobs, count, self._store)

    def confirm(self, executor: RunsJobs) -> None:
        """Run each case that flipped against the baseline again, until it passes once or chance is ruled out."""
        if not self.baseline or self._answers is not None or self._results.missing():
            return
        run = ComparedRun(self.info, lambda: self.cases, self._results.results())
        self._paired = run.paired_with(self.baseline, self.baseline.method)
        for jobs in confirmation_rounds(self._paired, self.cases, self._results, self.spec):
            if self.guards.stopped:
                return
            self._run_jobs(executor, jobs, len(jobs), self._store)

    def finish(self) -> EvalReport:
        """Release the run folder, and judge the run."""
        with self._exit_stack:
            self._mask_recording()
            self._forget_own_writes()
            self._save_reads()
            if self.suite.metrics and not self._results.missing():
                with contextlib.chdir(self._directory):
                    self._save_metrics(self._metrics.measure(self._results.results()))
        report = build_report(self.cases, self._results, self.info, self.baseline, self.guards.stopped, self._paired)
        if self._folder_in_use:
            save_summary(Path(self._directory, self._folder_in_use.path), report)
        if self.guards.is_set_up_fault:  # Also when it struck the last case, and nothing is missing.
            report.stopped = self.guards.stopped
            report.exit_code = 2
        with contextlib.chdir(self._directory):
            self._publisher.finish(report)
        return report

    def publish(self, report: EvalReport) -> str | None:
        """Complete the push to LangSmith, if the suite asks for one, and return the experiment's URL."""
        return self._publisher.publish(report)

    # For an interface that runs the cases one at a time, and may store them in another process

    def start(self) -> tuple[int, Iterator[Job]]:
        """How many jobs are to be run, and those jobs."""
        count, jobs = self._pending_jobs()
        if count:  # The metrics of a resumed run must not outlive the results that they were measured on.
            with contextlib.chdir(self._directory):
                self._save_metrics({})
        return count, jobs

    def attempt(self, executor: Executor, jobs: list[Job], on_result: Callable[[CaseResult], None]) -> None:
        """Run these jobs under the run's retries and guards, without storing their results."""
        self._run_jobs(executor, jobs, len(jobs), lambda job, outcome: on_result(outcome.result))

    def add(self, result: CaseResult) -> None:
        """Store a result that `attempt` gave."""
        self._results.add(self._slot(result), result)
        self._reads += result.reads
        self._publisher.add(result)

    def close(self) -> None:
        """Give the run up without judging it."""
        self._exit_stack.close()
        self._publisher.discard()

    def results(self) -> Sequence[CaseResult]:
        return self._results.results()

    def confirmations(self) -> Sequence[CaseResult]:
        return self._results.confirmations

    def case(self, case_id: str) -> TestCase:
        return self.cases[self._positions[case_id]]

    # The parts of the steps

    def _check_folder_and_baseline(self) -> None:
        if self.suite.max_cost_growth is not None and not self.baseline:
            raise ProctorError("max_cost_growth needs a baseline to grow from. Give the run a `baseline`.")
        if self._out:
            check_unused(self._out)
        if self.baseline:
            check_overlap(self.baseline, self.cases)

    def _open_folder(self, folder: RunFolder) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(folder.locked())
            results = self._results = folder.results(self.cases)
            stack.callback(self._mask_again, folder, results)
            stack.callback(results.close)
            if self._keep_objects:
                results.keep_objects()
            self._folder_in_use = folder
            self._exit_stack = stack.pop_all()

    def _forget_own_writes(self) -> None:
        """A file that has changed during the run is the agent's state or output, and a change in it is no edit."""
        data = self.info.fingerprint.data if self.info.fingerprint else {}
        grading_data = self.info.grading_data if self._answers is None else {}  # A rescore has an older run's digests.
        written = [path for path, digest in (data | grading_data).items() if digest_of_file(path) not in (digest, "")]
        # An output may be written again as it was, and still differ in the next run.
        rewritten = [path for path in grading_data if was_written_since(path, self.info.started_at)]
        for path in written:
            data.pop(path, None)
        for path in (*written, *rewritten):
            grading_data.pop(path, None)
        if (written or rewritten) and (folder := self._folder_in_use):
            with contextlib.suppress(OSError), contextlib.chdir(self._directory):
                folder.save_info()

    def _save_reads(self) -> None:
        if not self._reads:
            return
        state = {read.name for read in self._reads if not read.digest}
        self.info.reads = sorted(read for read in {*self.info.reads, *self._reads} if read.name not in state)
        if folder := self._folder_in_use:
            folder.info = self.info
            with contextlib.suppress(OSError), contextlib.chdir(self._directory):
                folder.save_info()

    def _mask_again(self, folder: RunFolder, results: ResultFile) -> None:
        try:
            with contextlib.chdir(self._directory):
                results.mask_again()
                folder.mask_again()
        except OSError as error:
            self.info.notes.append(f"A key that was loaded during the run may be in its folder: {error.strerror}.")

    def _mask_recording(self) -> None:
        if not self.suite.record or (self._first_secrets is secrets.known() and not secrets.may_forget()):
            return
        from ..tracing.wire.recorded import cannot_be_masked

        path = str(Path(self._directory, self.suite.record))
        try:
            with contextlib.closing(Recording(path, offline=False)) as recording, recording.noting_faults():
                recording.mask_again(cannot_be_masked)
            fault = recording.fault
        except ProctorError as error:
            fault = str(error)
        if fault:
            self.info.notes.append(f"A key that was loaded during the run may be in its recording. {fault}")

    def _save_metrics(self, metrics: dict[str, Measurement]) -> None:
        if metrics == self.info.metrics:
            return
        self.info.metrics = metrics
        if folder := self._folder_in_use:
            folder.info = self.info
            try:
                folder.save_info()
            except OSError as error:
                self.info.notes.append(f"The metrics could not be stored: {error.strerror}.")

    def _pending_jobs(self) -> tuple[int, Iterator[Job]]:
        """How many there are, and the jobs. They are made one by one, to keep a large run small."""
        slots = self._results.missing()
        return len(slots), map(self._job, slots)

    def _job(self, slot: int) -> Job:
        position, repeat = divmod(slot, self.spec.repeats)
        job = Job(slot, self.cases[position], repeat)
        if self._answers is not None:
            job.stored = self._answers[slot]
        return job

    def _slot(self, result: CaseResult) -> int:
        return self._positions[result.case_id] * self.spec.repeats + result.repeat

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {case.case_id: position for position, case in enumerate(self.cases)}

    def _store(self, job: Job, outcome: Outcome) -> None:
        self._results.add(job.slot, outcome.result)
        self._reads += outcome.result.reads
        self._publisher.add(outcome.result)
        self._observer.on_result(outcome.result)

    def _run_jobs(
        self, executor: RunsJobs, jobs: Iterable[Job], count: int, store: Callable[[Job, Outcome], None]
    ) -> None:
        with contextlib.closing(Scheduler(iter(jobs), count, self.spec, self.guards, store)) as scheduler:
            if not scheduler.done.is_set():
                executor.run(scheduler)
