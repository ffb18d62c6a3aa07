"""Brings one experiment into line with a report: send what is missing, read back, repeat."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from langsmith import Client
from langsmith.env import get_langchain_env_var_metadata
from langsmith.schemas import TracerSession
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError

from .._util.errors import ProctorError
from .._util.values import scrub
from ..model.report import Report
from . import connection
from .connection import (
    LARGE_REQUEST,
    PARALLEL,
    SMALL_REQUEST,
    TRIES,
    RequestSize,
    UploadErrors,
    explain,
    in_parallel,
    is_transient,
    with_retries,
)
from .examples import Link
from .masking import Data, Mask
from .metadata import run_metadata, summary_scores
from .readback import SOURCE, Gaps, compare, count_by_id, find_gaps
from .upload import AttemptUpload, derived_id


class Experiment:
    def __init__(self, client: Client, project: TracerSession, report: Report, upload_errors: UploadErrors) -> None:
        self.project = project
        self._client, self._report, self._mask, self._refusals = client, report, Mask(client), upload_errors.messages
        self._summary = {
            derived_id(report.run.started_at, project.id.int, key, score, report.missing_attempts): (key, score)
            for key, score in summary_scores(report, self._mask).items()
        }

    @property
    def url(self) -> str:
        workspace = (self.project.url or "").partition("/projects/p/")[0]
        link = f"{workspace}/datasets/{self.project.reference_dataset_id}/compare?selectedSessions={self.project.id}"
        return str(scrub(link))

    def everything(self) -> Gaps:
        return compare(self._attempts(), self._summary, {})

    def gaps(self, patience: float = 0.0) -> Gaps:
        """What is missing once nothing more has shown up for `patience` seconds."""
        fewest, pause, deadline = None, 0.1, 0.0
        while gaps := find_gaps(self._client, self.project, self._attempts(), self._summary):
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

    def fill(self, gaps: Gaps, links: dict[str, Link]) -> None:
        fewest, stalled_rounds, limit = len(gaps), 0, LARGE_REQUEST
        while gaps:
            self._refusals.clear()
            self._send(gaps, links, limit)
            refused = not all(map(is_transient, self._refusals))
            # Waiting brings back neither what was refused, nor a score that was removed along with its double.
            gaps = self.gaps(connection.WRITE_TIMEOUT / (20 if refused or not gaps.runs + gaps.scores else 1))
            stalled_rounds = 0 if len(gaps) < fewest else stalled_rounds + 1
            fewest = min(fewest, len(gaps))
            if gaps and (stalled_rounds == TRIES or (refused and limit is SMALL_REQUEST)):
                why = explain(self._refusals[0]) if self._refusals else "LangSmith took them, yet does not show them."
                raise ProctorError(f"{gaps}. {why}")
            limit = SMALL_REQUEST if refused else limit

    def close(self, metadata: Data) -> None:
        """A partial run's experiment stays open for the rest."""
        end_time = None if self._report.partial else datetime.now(UTC)
        metadata = self.project.metadata | metadata
        try:
            with_retries(self._client.update_project, self.project.id, metadata=metadata, end_time=end_time)
        except LangSmithError:  # perhaps only the reply was lost, and the repeat found it closed
            if not with_retries(self._client.read_project, project_id=self.project.id).end_time:
                raise

    def _attempts(self) -> Iterator[AttemptUpload]:
        return (AttemptUpload(result, self.project.id) for result in self._report.case_results)

    def _send(self, gaps: Gaps, links: dict[str, Link], limit: RequestSize) -> None:
        """Failures end up among the refusals, as those of the SDK's queue do."""
        try:
            in_parallel(self._remove, gaps.surplus)
            self._upload(self._items(gaps, links), limit)
            if not self._refusals:
                in_parallel(self._send_summary, gaps.summary)
        except LangSmithError as error:
            self._refusals.append(str(error))

    def _items(self, gaps: Gaps, links: dict[str, Link]) -> Iterator[Data]:
        cases = {case.case_id: case for case in self._report.cases}
        # The SDK adds these variables to each run unless they are there already, and does not know our secrets.
        variables = get_langchain_env_var_metadata()
        shared = {name: scrub(value) for name, value in variables.items() if scrub(value) != value}
        shared |= run_metadata(self._report)
        for attempt in self._attempts():
            if gap := gaps.attempts.get(attempt.id):
                case, missing = cases[gap.case_id], set(gap.run_ids)
                start = gap.start.astimezone(UTC) if gap.start else attempt.start_by(datetime.now(UTC))
                quote = attempt.may_be_quoted(case, self._mask)
                runs = attempt.runs(case, links[gap.case_id], start, shared, quote)
                yield from (run for run in runs if run["id"] in missing)
                yield from (attempt.feedback(key, start, quote) for key in gap.keys)

    def _upload(self, items: Iterator[Data], limit: RequestSize) -> None:
        """Through the SDK's queue, emptied by us: left alone it outgrows the limits of a request, and memory."""
        count = size = requests = 0
        try:
            for item in items:
                count, size = count + 1, size + (added := len(msgspec.json.encode(item)))
                if count > limit.items or size > limit.bytes:
                    count, size, requests = 1, added, requests + 1
                    self._client.flush(timeout=0 if limit is LARGE_REQUEST and requests % PARALLEL else None)
                    if any(map(is_transient, self._refusals)):  # Stop sending to a server that is overloaded.
                        return
                self._create(item)
        finally:
            self._client.flush()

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
        self._create(item)

    def _create(self, item: Data) -> None:
        with suppress(LangSmithConflictError):  # it is there already
            if "feedback_id" in item:
                self._client.create_feedback(**item, feedback_source_type="model", stop_after_attempt=1)
            else:
                self._client.create_run(**item)

    def _remove(self, feedback_id: str) -> None:
        with suppress(LangSmithNotFoundError):
            self._client.delete_feedback(feedback_id)
