"""A suite's run folder, filled from the reports of its tests. Under xdist, those come from other processes."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from ..model.case import TestCase
from ..model.comparison import Baseline
from ..model.errors import ProctorError
from ..model.report import RunInfo
from ..model.result import CaseResult
from ..render import summary
from ..render.figures import visible
from ..render.text import comparison_text
from ..report import EvalReport, build_report
from ..store.folder import RunFolder, mark_latest, new_folder
from ..store.provenance import git_commit, versions

_MOST_CATEGORIES = 12


class Opening(Struct):
    info: RunInfo
    cases: list[TestCase]
    baseline: Baseline | None


class Entry(Struct, omit_defaults=True):
    """What one test's report carries."""

    label: str
    """Tells the session's runs apart."""
    case_id: str
    results: list[CaseResult]
    is_left_out: bool = False
    """The test was skipped, so the case is no part of the run."""
    stopped: str | None = None
    opening: Opening | None = None
    """With the first results from each process."""


read_entry = msgspec.json.Decoder(Entry).decode


class StoredRun:
    """`home` is the folder that pytest was started in. Tests may be working in another."""

    def __init__(self, home: Path) -> None:
        self.report: EvalReport | None = None
        self.objections: list[str] | None = None
        """What the gate holds against the run. None when the tests' own outcomes say it all."""
        self._home = home
        self._opening: Opening | None = None
        self._left_out: set[str] = set()
        self._stopped: str | None = None
        self._exits = contextlib.ExitStack()

    def add(self, entry: Entry) -> None:
        if entry.opening and not self._opening:
            self._opening, info = entry.opening, entry.opening.info
            with contextlib.chdir(self._home):
                info.begin(info.agent, info.settings.get("repeats", 1))
                info.versions, info.git_commit = versions(), git_commit()
            self._open(entry.opening)
        if entry.is_left_out:
            self._left_out.add(entry.case_id)
        self._stopped = self._stopped or entry.stopped
        for result in entry.results:
            self._store(result)

    def finish(self, *, is_whole: bool) -> None:
        """`is_whole` is False when pytest stopped early, as under -x."""
        if (opening := self._opening) is None:
            return
        with self._exits:
            if self._left_out:
                self._leave_out_skipped(opening)
        stopped = self._stopped or (None if is_whole else "pytest stopped early.")
        try:
            report = self.report = build_report(opening.cases, self._ledger, opening.info, opening.baseline, stopped)
        except ProctorError as error:  # Every case that the baseline has was skipped.
            self.objections = [visible(str(error))]
            return
        with contextlib.chdir(self._home):
            mark_latest(Path(self._ledger.path or "").relative_to(self._home))
        settings = opening.info.settings
        if is_whole and (self._stopped or settings.keys() & {"baseline", "min_pass_rate"}):
            self.objections = summary.objections(report)
        if settings.get("push") and not report.partial:
            try:
                report.experiment_url = report.push(
                    dataset=settings.get("dataset"), experiment=settings.get("experiment")
                )
            except ProctorError as error:
                failure = visible(f"{error} Try again with: proctor push {report.path}")
                self.objections = [*(self.objections or ()), failure]

    def describe(self, *, color: bool, width: int) -> Iterator[str]:
        """The totals. pytest has already shown each case."""
        report = self.report
        assert report and report.path
        categories = [f"{row.name} {row.tally}" for row in summary.categories(report, _MOST_CATEGORIES)]
        rows = {"Cases": [summary.headline(report)], "Categories": categories, **summary.totals(report)}
        size = max(map(len, rows))
        yield from (f"{label:{size}}  {', '.join(phrases)}" for label, phrases in rows.items() if phrases)
        # The report's own advice on speed is for `proctor run`.
        yield from (f"Note: {visible(note)}" for note in report.notes if "(-j)" not in note)
        if report.run.settings.get("concurrency", 1) > report.run.repeats:
            yield "Note: Here concurrency only overlaps a case's repeats. Cases overlap under pytest-xdist's -n."
        if report.comparison:
            yield f"\n{comparison_text(report.comparison, color=color, width=width)}\n"
        yield from self.objections or (summary.objections(report) if report.partial else ())
        yield f"Stored in {Path(report.path).relative_to(self._home)}"
        if report.experiment_url:
            yield f"Pushed to {report.experiment_url}"

    def _open(self, opening: Opening) -> None:
        path = self._home / new_folder(opening.info.name)
        self._folder = RunFolder.create(path, opening.info, opening.cases, opening.baseline)
        self._exits.enter_context(self._folder.locked())
        self._ledger = self._exits.enter_context(contextlib.closing(self._folder.ledger(opening.cases)))
        self._slots = {case.case_id: at * opening.info.repeats for at, case in enumerate(opening.cases)}

    def _store(self, result: CaseResult) -> None:
        self._ledger.add(self._slots[result.case_id] + result.repeat, result)

    def _leave_out_skipped(self, opening: Opening) -> None:
        """A folder's cases are fixed when it is made, and skips are only known later. They would leave it partial."""
        self._exits.close()
        path, ledger = self._folder.path, self._ledger
        opening.cases = [case for case in opening.cases if case.case_id not in self._left_out]
        self._open(opening)
        for part in (ledger.results(), ledger.confirmations):
            for result in part:
                self._store(result)
        shutil.rmtree(path)
