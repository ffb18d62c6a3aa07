"""A run as a comparison reads it: a record of each case, and what judged them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .._util.errors import ProctorError
from ..analysis.compare import PairedRuns
from ..analysis.snapshot import snapshot
from ..model.case import TestCase
from ..model.comparison import Baseline, CaseRecord
from ..model.report import Report, RunInfo
from ..model.result import CaseResult
from ..store.baseline import pack
from ..store.folder import RunFolder
from .grading import grading_of
from .metrics import labels_by_case


class ComparedRun(NamedTuple):
    info: RunInfo
    read_cases: Callable[[], Iterable[TestCase]]
    results: Sequence[CaseResult]
    path: str | None = None

    @classmethod
    def of_report(cls, report: Report) -> "ComparedRun":
        run = cls(report.run, lambda: report.cases, report.case_results, report.path)
        return run.checked(is_partial=report.partial)

    @classmethod
    def of_folder(cls, folder: RunFolder) -> "ComparedRun":
        """Holds neither its cases nor its results in memory."""
        store = folder.results(folder.each_case())
        return cls(folder.info, folder.each_case, store.results(), store.path).checked(is_partial=bool(store.missing()))

    def as_baseline(self) -> Baseline:
        baseline = self.without_cases()
        baseline.cases = pack(self._records(outlines_passes=True))
        return baseline

    def without_cases(self) -> Baseline:
        info = self.info
        return Baseline([], grading_of(info), source=self.path, metrics=info.metrics, run_id=info.id)

    def paired_with(self, base: Baseline, method: int) -> PairedRuns:
        return PairedRuns(base, self._records(outlines_passes=False), method)

    def _records(self, *, outlines_passes: bool) -> Iterator[CaseRecord]:
        settings = self.info.settings
        has_recording = bool(settings.get("record") or settings.get("replay"))
        labels = labels_by_case(self.info, self.read_cases(), self.results)
        records = snapshot(
            self.read_cases(), self.results, has_recording=has_recording, outlines_passes=outlines_passes
        )
        for record in records:
            if record.id in labels:
                record.labels = tuple(labels[record.id])
            yield record

    def checked(self, *, is_partial: bool) -> "ComparedRun":
        name = self.path or "The run"
        if is_partial:
            raise ProctorError(f"{name} is partial, so it cannot be compared. Finish it: proctor resume")
        if self.info.settings.get("collect"):
            raise ProctorError(f"{name} has no verdict to compare. Score it first: proctor rescore")
        if self.info.left_out is not None:
            raise ProctorError(f"{name} was made with --failed, so it cannot be compared. Run the whole suite.")
        return self
