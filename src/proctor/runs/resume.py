"""Going on with a stored run."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from .._util import secrets
from .._util.errors import ProctorError
from ..analysis.grading import bare_name
from ..config.cases import load_cases
from ..config.suite import Suite
from ..engine.jobs import Job
from ..model.case import TestCase
from ..model.report import Fingerprint
from ..model.result import CaseResult, Read
from ..store.folder import RunFolder
from ..store.layout import CASES
from .changes import MIXED_RESULTS, changed_reads, changes_since, with_verdict_settings
from .grading import without_harmless
from .lifecycle import Run
from .report import EvalReport, load_run
from .rescore import check_no_agent_settings, import_paths_of


class ResumedRun(Run):
    """Runs what `folder` is missing. With `retry_errors` it also replaces errors, timeouts and failed scorers.

    One run must not mix two agents, so a change is refused unless `allow_changes`, and then its reports say so.
    """

    def __init__(
        self,
        folder: RunFolder,
        suite: Suite,
        cases: list[TestCase],
        *,
        retry_errors: bool = False,
        allow_changes: bool = False,
    ) -> None:
        source = _source_of_answers(folder)
        answers = source.case_results if source else None
        suite = suite.replace(baseline=None)
        if source:
            suite = suite.replace(agent=None)
        super().__init__(suite, cases, out=folder.path, baseline=folder.baseline(), answers=answers)
        if source:
            self.spec.import_paths.extend(import_paths_of(source.run))
        self._folder = folder
        self._retry_errors = retry_errors
        self._allow_changes = allow_changes
        self._earlier_reads: list[Read] = []

    @classmethod
    def from_folder(
        cls, folder: RunFolder, overrides: Suite, *, retry_errors: bool, allow_changes: bool
    ) -> "ResumedRun":
        """With the settings and cases that the run began with. To be called in its own working directory."""
        where = str(folder.path)
        suite = Suite.from_stored(folder.info.settings, where).overridden_by(overrides).supervised()
        suite.check_loadable(where)
        if folder.info.rescored_from:
            check_no_agent_settings(overrides, f"{where} is a rescore, which")
            cases = folder.cases()
        else:
            _check_can_call_agent(folder, suite)
            cases = _original_cases(folder, suite)
        return cls(folder, suite, cases, retry_errors=retry_errors, allow_changes=allow_changes)

    def _check_folder_and_baseline(self) -> None:
        folder = self._folder
        if folder.info.repeats != self.suite.repeats:
            raise ProctorError(f"{folder.path} was begun with repeats={folder.info.repeats}. Use the same here.")
        with folder.locked():  # Fails now, before the agent is loaded, if another process has the run.
            pass

    def _open(self, agent_name: str, fingerprint: Fingerprint | None) -> None:
        folder = self._folder
        self.info = folder.info
        # Only now, since loading the agent may have shown more secrets, which the stored cases have masked.
        if not folder.holds(self.cases):
            raise ProctorError(f"The cases have changed since {folder.path} began. Restore them, or start a new run.")
        self._open_folder(folder)
        try:
            self._accept_changes(fingerprint)
            folder.upgrade()
            self._publisher.open(self.info, self.cases, folder.path.absolute())
        except BaseException:
            self._exit_stack.close()
            raise
        paid_usd = 0.0
        for result in itertools.chain(self._results.results(), self._results.confirmations):
            paid_usd += result.paid_usd
            self._earlier_reads += result.reads
        self.guards.add_spend(paid_usd)

    def _save_reads(self) -> None:
        """A file or a variable that is read as the cases run cannot be checked before they do."""
        changed = changed_reads(self._earlier_reads, without_harmless(self._reads, self.spec.harmless))
        if changed:
            self.info.notes.append(f"{MIXED_RESULTS}: {'; '.join(sorted({bare_name(read.name) for read in changed}))}.")
        mixed = {(read.reader, read.name) for read in changed}
        self._reads = [
            replace(read, digest="mixed") if read.digest and (read.reader, read.name) in mixed else read
            for read in (*self.info.reads, *self._earlier_reads, *self._reads)
        ]
        self.info.reads = []
        super()._save_reads()

    def _accept_changes(self, fingerprint: Fingerprint | None) -> None:
        info = self.info
        settings = self.suite.to_stored()
        changes = changes_since(info, settings, fingerprint)
        reads = without_harmless(self.conditions.reads, self.spec.harmless)
        changes = changes or [f"the value of {read.name}" for read in changed_reads(info.reads, reads)]
        if not changes:
            return
        if self._has_kept_results():
            listed = "; ".join(changes)
            if not self._allow_changes:
                raise ProctorError(
                    f"{self._folder.path} cannot be resumed, because this has changed since it began: {listed}. "
                    "Start a new run, undo the change, or insist with --allow-changes."
                )
            info.notes.append(f"{MIXED_RESULTS}: {listed}.")
        info.fingerprint = fingerprint
        info.set_conditions(info.for_rescore(self.conditions) if info.rescored_from else self.conditions)
        info.settings = with_verdict_settings(info.settings, settings)
        self._folder.save_info()

    def _has_kept_results(self) -> bool:
        """If every result is an error that is about to be replaced, mending its cause mixes nothing."""
        replaced = ("error", "timeout") if self._retry_errors else ()
        return any(result.status not in replaced for result in self._results.results())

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


def _source_of_answers(folder: RunFolder) -> EvalReport | None:
    """The run whose answers a rescore scores."""
    source = folder.info.rescored_from
    if source is None:
        if "agent" not in folder.info.settings and any(
            result.rescored for result in folder.results(folder.cases()).results()
        ):
            raise ProctorError(f"{folder.path} is a rescore that does not name its source. Rescore that run again.")
        return None
    try:
        return load_run(source)
    except ProctorError as error:
        raise ProctorError(f"{folder.path} is a rescore, and needs the run that it scores. {error}") from None


def _check_can_call_agent(folder: RunFolder, suite: Suite) -> None:
    if suite.agent is None:
        raise ProctorError(
            f"{folder.path} does not name its agent. Resume it with EvalHarness.resume, or pass --agent."
        )
    if secrets.MARK in str(folder.info.settings.get("variant")):
        raise ProctorError(
            f"The variant of {folder.path} had a secret masked, so it cannot be built again. "
            "Start a new run, and pass the secret as ${NAME} in the variant's environ."
        )
    if suite.variant and suite.variant.environ and not (suite.processes or suite.dask):
        raise ProctorError(f"{folder.path} has an environ, so it needs a process of its own. Leave out processes=0.")
    if secrets.MARK in str(suite.mock_tools):
        raise ProctorError(f"A mock of {folder.path} had a secret masked, so it cannot be built again. Pass it again.")


def _original_cases(folder: RunFolder, suite: Suite) -> list[TestCase]:
    """From their file if it is still there, since the stored ones have their secrets masked."""
    stored = folder.cases()
    if suite.source and Path(suite.source.partition("#")[0]).is_file():
        cases = suite.select(load_cases(suite.source, fields=suite.fields, encoding=suite.encoding))
        if folder.info.left_out is not None:
            taken = {case.case_id for case in stored}
            cases = [case for case in cases if case.case_id in taken]
        for case, stored_case in zip(cases, stored, strict=False):
            case.scorers_folder = stored_case.scorers_folder  # Runs of format 1 may have none.
        return cases
    if secrets.MARK.encode() in (folder.path / CASES).read_bytes():
        raise ProctorError(f"The cases in {folder.path} had a secret masked, so resuming needs their original file.")
    return stored
