"""Brings one experiment into line with a report: send what is missing, read back, repeat."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from langsmith import Client
from langsmith.schemas import TracerSession
from langsmith.utils import LangSmithError, LangSmithNotFoundError

from .._util.errors import ProctorError
from ..model.report import Report
from . import connection
from .connection import (
    LARGE_REQUEST,
    SMALL_REQUEST,
    TRIES,
    RequestSize,
    UploadErrors,
    explain,
    in_parallel,
    in_utc,
    is_transient,
    with_retries,
)
from .masking import Data, Mask
from .metadata import summary_scores
from .readback import SOURCE, Gap, Gaps, compare, count_by_id, find_gaps
from .sender import TICK, Sender, create
from .upload import WINDOW, AttemptUpload, derived_id


class Experiment:
    def __init__(self, client: Client, project: TracerSession, report: Report, upload_errors: UploadErrors) -> None:
        self.project = project
        self._client = client
        self._report = report
        self._refusals = upload_errors.messages
        self._last_start = in_utc(project.start_time)
        """Of any run that is known to be there. A run that was moved, or another clock, puts it in the future."""
        self._expected = {attempt.id: Gap.whole(attempt) for attempt in self._attempts()}
        self._summary = {
            derived_id(report.run.started_at, project.id.int, key, score, report.missing_attempts): (key, score)
            for key, score in summary_scores(report, Mask(client)).items()
        }

    def everything(self) -> Gaps:
        return compare(self._expected, self._summary, {})

    def gaps(self, patience: float = 0.0) -> Gaps:
        """What is missing once nothing more has shown up for `patience` seconds."""
        fewest, pause, deadline = None, 0.1, 0.0
        while gaps := self._read_back():
            if fewest is None or len(gaps) < fewest:
                fewest, deadline = len(gaps), time.monotonic() + patience
            left = deadline - time.monotonic()
            if left <= 0 or not (gaps.runs or gaps.scores):
                break
            time.sleep(min(pause, left))
            pause = min(pause * 2, 5.0)
        if gaps.runs:
            count_by_id(self._client, self.project, gaps)
        return gaps

    def can_fill(self, gaps: Gaps) -> bool:
        """LangSmith replaces no run, may take nothing once an experiment has ended, and takes no run that is old."""
        if gaps.foreign or (self.project.end_time and gaps.runs + gaps.scores):
            return False
        oldest = datetime.now(UTC) - WINDOW
        return not any(gap.run_ids and gap.start and gap.start < oldest for gap in gaps.attempts.values())

    def fill(self, gaps: Gaps, sender: Sender) -> None:
        """Send these, and then whatever else a read-back does not show."""
        fewest, stalled_rounds, limit = None, 0, LARGE_REQUEST
        while True:
            self._refusals.clear()
            self._send(gaps, sender, limit)
            refused = not all(map(is_transient, self._refusals))
            # Waiting brings back neither what was refused, nor a score that was removed along with its double.
            only_removed = gaps.surplus and not gaps.runs + gaps.scores
            fewest = fewest or len(gaps)
            gaps = self.gaps(connection.WRITE_TIMEOUT / (20 if refused or only_removed else 1))
            if not gaps:
                return
            stalled_rounds = 0 if len(gaps) < fewest else stalled_rounds + 1
            fewest = min(fewest, len(gaps))
            if stalled_rounds == TRIES or (refused and limit is SMALL_REQUEST):
                why = explain(self._refusals[0]) if self._refusals else "LangSmith took them, yet does not show them."
                raise ProctorError(f"{gaps}. {why}")
            limit = SMALL_REQUEST if refused else limit

    def close(self, metadata: Data) -> None:
        """A partial run's experiment stays open for the rest."""
        end_time = None if self._report.partial else max(datetime.now(UTC), self._last_start + TICK)
        metadata = self.project.metadata | metadata
        try:
            with_retries(self._client.update_project, self.project.id, metadata=metadata, end_time=end_time)
        except LangSmithError:  # perhaps only the reply was lost, and the repeat found it closed
            if not with_retries(self._client.read_project, project_id=self.project.id).end_time:
                raise

    def _attempts(self) -> Iterator[AttemptUpload]:
        report = self._report
        return (AttemptUpload(result, self.project.id, report.has_verdict) for result in report.case_results)

    def _read_back(self) -> Gaps:
        gaps = find_gaps(self._client, self.project, self._expected, self._summary)
        self._last_start = gaps.last_start or self._last_start
        return gaps

    def _send(self, gaps: Gaps, sender: Sender, limit: RequestSize) -> None:
        """Failures end up among the refusals, as those of the SDK's queue do."""
        try:
            in_parallel(self._remove, gaps.surplus)
            if gaps.attempts:
                missing = ((each, gaps.attempts[each.id]) for each in self._attempts() if each.id in gaps.attempts)
                sender.send(missing, limit, self._refusals)
            if not self._refusals:
                in_parallel(self._send_summary, gaps.summary)
        except LangSmithError as error:
            self._refusals.append(str(error))

    def _send_summary(self, feedback_id: str) -> None:
        key, score = self._summary[feedback_id]
        missing = self._report.missing_attempts
        item = {
            "feedback_id": feedback_id,
            "project_id": self.project.id,
            "key": key,
            "score": score,
            "comment": f"Partial run: {missing:,} attempts are missing." if missing else None,
            "source_info": dict(SOURCE),
        }
        create(self._client, item)

    def _remove(self, feedback_id: str) -> None:
        with suppress(LangSmithNotFoundError):
            self._client.delete_feedback(feedback_id)
