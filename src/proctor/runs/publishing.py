"""A run's push to LangSmith, step by step with the run."""

from pathlib import Path
from typing import TYPE_CHECKING

from .._util.errors import ProctorError
from ..config.suite import Suite
from ..model.case import TestCase
from ..model.report import RunInfo
from ..model.result import CaseResult
from ..store.layout import MANIFEST
from .report import EvalReport, load_run

if TYPE_CHECKING:
    from ..langsmith.live import LivePush


class Publisher:
    """Does nothing unless the suite has `push`."""

    url: str | None = None
    """The experiment's, once it is open."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._live: LivePush | None = None
        self._is_checked = False

    def check(self) -> None:
        if self._suite.push:
            from ..langsmith import check_access

            check_access()
            self._is_checked = True

    def open(self, info: RunInfo, cases: list[TestCase], folder: Path | None) -> None:
        """Before the first case. A new run's folder does not exist yet."""
        suite = self._suite
        if not suite.push:
            return
        from ..langsmith.live import LivePush
        from ..langsmith.state import Destination

        destination = Destination(suite.dataset, suite.experiment, suite.extend_dataset)
        try:
            self._live = LivePush(info, cases, folder, destination, _earlier_attempts(folder))
        except ProctorError:
            # A run that was checked elsewhere, as under pytest, has paid results to store. `publish` reports the fault.
            if self._is_checked:
                raise
        else:
            self.url = self._live.url

    def add(self, result: CaseResult) -> None:
        """A result has been stored. This is called under the scheduler's lock, so it must neither wait nor raise."""
        if self._live:
            self._live.add(result)

    def finish(self, report: EvalReport) -> None:
        """The run has ended, whole or not. `publish` does not follow an interruption."""
        if self._live:
            self._live.finish(report)

    def discard(self) -> None:
        """The run is given up, in place of `finish`."""
        if self._live:
            self._live.discard()

    def publish(self, report: EvalReport) -> str | None:
        suite = self._suite
        if not suite.push:
            return None
        if self._live:
            return self._live.complete(report)
        return report.push(dataset=suite.dataset, experiment=suite.experiment, extend_dataset=suite.extend_dataset)


def _earlier_attempts(folder: Path | None) -> set[tuple[str, int]]:
    """The case id and repeat of each result that a resumed run has already."""
    if folder is None or not (folder / MANIFEST).exists():
        return set()
    return {(result.case_id, result.repeat) for result in load_run(folder).case_results}
