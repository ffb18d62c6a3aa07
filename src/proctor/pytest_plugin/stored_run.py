"""The main process's side of a run: it is opened and filled from the tests' reports, then confirmed and finished."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from .._util.errors import ProctorError
from ..config.suite import Suite
from ..datasets.loaded import LoadedCases
from ..model.comparison import Comparison
from ..model.result import ERROR_STATUSES
from ..render import comparisons, summary
from ..render.cases import by_case
from ..render.figures import visible
from ..render.text import comparison_text
from ..runs.lifecycle import Run
from ..runs.report import EvalReport
from ..store.folder import new_folder
from ..store.latest import HistoryEntry, add_to_history, mark_latest, mark_unstarted
from .case_test import describe_failure
from .messages import Entry, RunStart
from .reruns import RerunExecutor

_MAX_CATEGORIES = 12

Location = tuple[str, int | None, str]


class LateOutcome(NamedTuple):
    """A test's outcome that is only known once the whole run is."""

    nodeid: str
    location: Location
    failure: str


class _FailedTest(NamedTuple):
    nodeid: str
    location: Location
    was_left_to_gate: bool
    has_only_errors: bool


class StoredRun:
    """`home` is the folder that pytest was started in. Tests may be working in another."""

    def __init__(self, label: str, home: Path) -> None:
        self.report: EvalReport | None = None
        self._label = label
        self._home = home
        self._start: RunStart | None = None
        self._run: Run | None = None
        self._skipped: set[str] = set()
        self._failed: dict[str, _FailedTest] = {}
        self._stopped: str | None = None
        self._gate_failures: list[str] | None = None
        """None when the tests' own outcomes say it all."""

    def add(self, entry: Entry, report: pytest.TestReport) -> None:
        if entry.start and not self._start:
            self._start = entry.start
            self._open(entry.start)
        if entry.is_skipped:
            self._skipped.add(entry.case_id)
        if failures := [result for result in entry.results if not (result.passed or result.confirmation)]:
            has_only_errors = all(result.status in ERROR_STATUSES for result in failures)
            self._failed[entry.case_id] = _FailedTest(entry.nodeid, report.location, not report.failed, has_only_errors)
        self._stopped = self._stopped or entry.stopped
        for result in entry.results:
            assert self._run
            self._run.add(result)

    def finish(self, session: pytest.Session, *, is_whole: bool) -> None:
        """`is_whole` is False when pytest stopped early, as under -x."""
        if self._start is None:
            return
        run = self._without_skipped()
        if self._stopped or not is_whole:
            run.guards.abort(self._stopped or "pytest stopped early.", is_set_up_fault=False)
        try:
            try:
                self._confirm(run, session)
            finally:
                report = self.report = run.finish()
        except ProctorError as error:  # Every case that the baseline has was skipped.
            self._gate_failures = [visible(str(error))]
            mark_unstarted(self._home)
            return
        mark_latest(self._folder.relative_to(self._home), self._home)
        if is_whole and (self._stopped or run.suite.baseline or run.suite.has_floor):
            self._gate_failures = summary.failure_reasons(report)
        if not report.partial:
            self._publish(run, report)

    def late_outcomes(self) -> Iterator[LateOutcome]:
        """A failure for each case that the baseline does not excuse, and the gate as one more test.

        So pytest's counts and JUnit files agree with the verdict.
        """
        report, run = self.report, self._run
        if report and run and report.comparison:
            reasons = _why_not_excused(report.comparison)
            for attempts in by_case(result for result in report.case_results if result.case_id in reasons):
                test = self._failed[attempts.id]
                if test.was_left_to_gate:
                    failure = describe_failure(run.case(attempts.id), attempts)
                    yield LateOutcome(test.nodeid, test.location, f"{failure}\n{reasons[attempts.id]}")
        if self._gate_failures is not None:
            location = self._label.partition("::")[0], None, f"gate of {self._label}"
            yield LateOutcome(f"{self._label}::(gate)", location, "\n".join(self._gate_failures))

    def describe(self, *, color: bool, width: int) -> Iterator[str]:
        """The totals. pytest has already shown each case."""
        report = self.report
        assert report and self._run
        categories = [f"{row.name} {row.tally}" for row in summary.categories(report, _MAX_CATEGORIES)]
        rows = {"Cases": [summary.headline(report)], "Categories": categories, **summary.totals(report)}
        size = max(map(len, rows))
        yield from (f"{label:{size}}  {', '.join(phrases)}" for label, phrases in rows.items() if phrases)
        # The report's own advice on speed is for `proctor run`.
        yield from (f"Note: {visible(note)}" for note in report.notes if "(-j)" not in note)
        if self._run.suite.concurrency > self._run.suite.repeats:
            yield "Note: Here concurrency only overlaps a case's repeats. Cases overlap under pytest-xdist's -n."
        if report.comparison:
            yield f"\n{comparison_text(report.comparison, color=color, width=width)}\n"
        if self._gate_failures:
            yield from self._gate_failures
        elif report.partial:
            yield from summary.failure_reasons(report)
        yield f"Stored in {self._folder.relative_to(self._home)}"
        if report.experiment_url:
            yield f"Pushed to {report.experiment_url}"

    def _open(self, start: RunStart) -> Run:
        suite = Suite.from_stored(start.settings, self._label)
        cases = LoadedCases((case for case in start.cases if case.case_id not in self._skipped), notes=start.notes)
        self._folder = self._home / new_folder(suite.run_name or start.agent_name)
        with contextlib.chdir(self._home):
            run = self._run = Run(suite, cases, out=self._folder, baseline=start.baseline)
            run.conditions = start.conditions
            run.open(start.agent_name, start.fingerprint)
        # Now, or a later test of the same name would take this run for its own baseline.
        add_to_history(HistoryEntry(str(self._folder.relative_to(self._home)), start.test, start.is_whole), self._home)
        return run

    def _without_skipped(self) -> Run:
        """A folder's cases are fixed when it is made, and skips are only known later. They would leave it partial."""
        start, old_run, old_folder = self._start, self._run, self._folder
        assert start and old_run
        if not any(case.case_id in self._skipped for case in old_run.cases):
            return old_run
        old_run.close()  # First, so that the name of its experiment is free.
        run = self._open(start)
        for result in (*old_run.results(), *old_run.confirmations()):
            run.add(result)
        shutil.rmtree(old_folder)
        return run

    def _confirm(self, run: Run, session: pytest.Session) -> None:
        nodeids = {case_id: test.nodeid for case_id, test in self._failed.items()}
        errors = {case_id for case_id, test in self._failed.items() if test.has_only_errors}
        try:
            with contextlib.closing(RerunExecutor(session, nodeids, errors)) as executor:
                run.confirm(executor)
        except ProctorError as error:  # The flip stays open, so the comparison is inconclusive.
            run.guards.abort(str(error))

    def _publish(self, run: Run, report: EvalReport) -> None:
        try:
            run.publish(report)
        except ProctorError as error:
            failure = visible(f"{error} Try again with: proctor push {report.path}")
            self._gate_failures = [*(self._gate_failures or ()), failure]


def _why_not_excused(comparison: Comparison) -> dict[str, str]:
    reasons = {case_id: f"The baseline does not excuse it: {why}." for case_id, why in comparison.unexcused.items()}
    return reasons | {flip.case_id: f"It {comparisons.evidence(flip)}." for flip in comparison.flips}
