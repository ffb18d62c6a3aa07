"""Sends attempts to one experiment."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
from langsmith import Client
from langsmith.env import get_langchain_env_var_metadata
from langsmith.schemas import TracerSession
from langsmith.utils import LangSmithConflictError

from .._util.values import scrub
from ..model.case import TestCase
from ..model.report import RunInfo
from .connection import PARALLEL, SMALL_REQUEST, RequestSize, in_utc, is_transient
from .examples import Link
from .masking import Data, Mask
from .metadata import run_metadata
from .multipart import MultipartUploader, takes_multipart
from .readback import Gap
from .upload import AttemptUpload

TICK = timedelta(milliseconds=1)
"""LangSmith may keep a time only to the millisecond."""


class Sender:
    def __init__(
        self, client: Client, project: TracerSession, run: RunInfo, cases: Sequence[TestCase], links: dict[str, Link]
    ) -> None:
        self._client = client
        self._opened = in_utc(project.start_time)
        self._cases = {case.case_id: case for case in cases}
        self._links = links
        self._mask = Mask(client)
        # The SDK adds these variables to each run unless they are there already, and does not know our secrets.
        variables = get_langchain_env_var_metadata()
        self._shared = {name: scrub(value) for name, value in variables.items() if scrub(value) != value}
        self._shared |= run_metadata(run)

    def send(self, missing: Iterable[tuple[AttemptUpload, Gap]], limit: RequestSize, refusals: list[str]) -> None:
        """Failed requests are added to `refusals`, which must be the list that the SDK's logged failures go to."""
        attempts = (self._items(attempt, gap) for attempt, gap in missing)
        if self._mask.active or not takes_multipart(self._client):
            self._send_through_sdk(itertools.chain.from_iterable(attempts), limit, refusals)
        else:
            MultipartUploader(self._client).upload(attempts, limit, refusals)

    def _send_through_sdk(self, items: Iterable[Data], limit: RequestSize, refusals: list[str]) -> None:
        """Its queue is emptied by us: left alone it outgrows the limits of a request, and memory."""
        count = size = requests = 0
        try:
            for item in items:
                added = len(msgspec.json.encode(item))
                count += 1
                size += added
                if count > limit.items or size > limit.bytes:
                    count, size = 1, added
                    requests += 1
                    must_wait = limit is SMALL_REQUEST or requests % PARALLEL == 0
                    self._client.flush(timeout=None if must_wait else 0)
                    if any(map(is_transient, refusals)):  # Stop sending to a server that is overloaded.
                        return
                create(self._client, item)
        finally:
            self._client.flush()

    def _items(self, attempt: AttemptUpload, gap: Gap) -> list[Data]:
        case, link = self._cases[gap.case_id], self._links[gap.case_id]
        start = gap.start or attempt.start_by(datetime.now(UTC), self._earliest(link))
        may_quote = attempt.may_be_quoted(case, self._mask)
        run_ids = set(gap.run_ids)
        runs = [run for run in attempt.runs(case, link, start, self._shared, may_quote) if run["id"] in run_ids]
        return runs + [attempt.feedback(key, start, may_quote) for key in gap.keys]

    def _earliest(self, link: Link) -> datetime:
        """LangSmith's tools take it that a run began after both its experiment and its example."""
        return max(self._opened, in_utc(datetime.fromisoformat(link.version))) + TICK


def create(client: Client, item: Data) -> None:
    with suppress(LangSmithConflictError):  # It is there already.
        if "feedback_id" in item:
            client.create_feedback(**item, feedback_source_type="model", stop_after_attempt=1)
        else:
            client.create_run(**item)
