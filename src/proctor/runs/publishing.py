"""A run's push to LangSmith, step by step with the run."""

from pathlib import Path

from ..config.suite import Suite
from ..model.case import TestCase
from ..model.report import RunInfo
from ..model.result import CaseResult
from .report import EvalReport


class Publisher:
    """Does nothing unless the suite has `push`."""

    url: str | None = None
    """The experiment's, once it is open."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite

    def check(self) -> None:
        if self._suite.push:
            from ..langsmith import check_access

            check_access()

    def open(self, info: RunInfo, cases: list[TestCase], folder: Path | None) -> None:
        """Before the first case. A new run's folder does not exist yet."""

    def add(self, result: CaseResult) -> None:
        """A result has been stored. This is called under the scheduler's lock, so it must neither wait nor raise."""

    def finish(self, report: EvalReport) -> None:
        """The run has ended, whole or not. `publish` does not follow an interruption."""

    def discard(self) -> None:
        """The run is given up, in place of `finish`."""

    def publish(self, report: EvalReport) -> str | None:
        suite = self._suite
        if not suite.push:
            return None
        return report.push(dataset=suite.dataset, experiment=suite.experiment, extend_dataset=suite.extend_dataset)
