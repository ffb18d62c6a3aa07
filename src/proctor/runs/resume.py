"""Going on with a stored run."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from .._util import secrets
from .._util.errors import ProctorError
from ..config.cases import load_cases
from ..config.suite import Suite
from ..engine.jobs import Job
from ..model.case import TestCase
from ..model.result import CaseResult
from ..store.folder import RunFolder
from .lifecycle import Run


class ResumedRun(Run):
    """Runs what `folder` is missing. With `retry_errors` it also replaces errors, timeouts and failed scorers."""

    def __init__(self, folder: RunFolder, suite: Suite, cases: list[TestCase], *, retry_errors: bool = False) -> None:
        super().__init__(suite.replace(baseline=None), cases, baseline=folder.baseline())
        self._folder = folder
        self._retry_errors = retry_errors

    @classmethod
    def from_folder(cls, folder: RunFolder, overrides: Suite, *, retry_errors: bool = False) -> "ResumedRun":
        """With the settings and cases that the run began with. To be called in its own working directory."""
        where = str(folder.path)
        suite = Suite.from_stored(folder.info.settings, where).overridden_by(overrides).supervised()
        if suite.agent is None:
            raise ProctorError(f"{where} does not name its agent. Resume it with EvalHarness.resume, or pass --agent.")
        suite.check_loadable(where)
        return cls(folder, suite, _original_cases(folder, suite), retry_errors=retry_errors)

    def open(self, agent_name: str) -> None:
        self.info = self._folder.info
        self._publisher.open(self.info, self.cases, self._folder.path)
        self._open_folder(self._folder)
        earlier = itertools.chain(self._results.results(), self._results.confirmations)
        self.guards.add_spend(sum(result.paid_usd for result in earlier))

    def _check_folder_and_baseline(self) -> None:
        folder = self._folder
        if folder.info.repeats != self.suite.repeats:
            raise ProctorError(f"{folder.path} was begun with repeats={folder.info.repeats}. Use the same here.")
        if not folder.holds(self.cases):
            raise ProctorError(f"The cases have changed since {folder.path} began. Restore them, or start a new run.")
        with folder.locked():  # Fails now, before the agent is loaded, if another process has the run.
            pass

    def _pending_jobs(self) -> tuple[int, Iterator[Job]]:
        count, missing = super()._pending_jobs()
        if not self._retry_errors:
            return count, missing
        retries = [job for job in map(self._retry, self._results.results()) if job]
        return len(retries) + count, itertools.chain(retries, missing)

    def _retry(self, result: CaseResult) -> Job | None:
        job = self._job(self._slot(result))
        if result.status == "scorer_error":  # The answer stands, so the agent is not called again.
            job.stored = result
        elif result.status in ("error", "timeout"):
            job.retries = result.retries + 1
            job.reruns = result.reruns
            job.wasted = result.known_spend
        else:
            return None
        return job


def _original_cases(folder: RunFolder, suite: Suite) -> list[TestCase]:
    """From their file if it is still there, since the stored ones have their secrets masked."""
    stored = folder.cases()
    if suite.source and Path(suite.source.partition("#")[0]).is_file():
        return suite.select(load_cases(suite.source, fields=suite.fields))
    if secrets.MARK.encode() in (folder.path / "cases.jsonl").read_bytes():
        raise ProctorError(f"The cases in {folder.path} had a secret masked, so resuming needs their original file.")
    return stored
