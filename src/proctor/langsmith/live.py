"""A push that keeps pace with its run. Its end still reads everything back, and sends what is missing."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from .._util.errors import ProctorError
from ..model.case import TestCase
from ..model.report import Report, RunInfo
from ..model.result import CaseResult
from .connection import LARGE_REQUEST, SMALL_REQUEST, is_transient, new_client, reporting_failures
from .experiment import Experiment
from .multipart import takes_multipart
from .projects import Projects, delete_project, url_of
from .publish import as_incomplete_push, complete, push, remember
from .readback import Gap, is_empty
from .sender import Sender
from .state import Destination, load_state, save_state
from .upload import AttemptUpload

PAUSE = 0.1
"""Seconds between two rounds of sending, which keeps the requests few."""
LONGEST_PAUSE = 30.0
"""The pause doubles while rounds fail, so as not to press a server that is overloaded."""
MAX_WAITING = 5_000
"""Results beyond these are left for the end, so that a slow connection cannot fill the memory."""
LAST_WAIT = 3.0
"""Seconds for which a run that has ended waits for its last results to be sent, before it reports."""


class LivePush:
    """Making one opens the experiment. `earlier` are the case ids and repeats that a resumed run has results for."""

    def __init__(
        self,
        run: RunInfo,
        cases: Sequence[TestCase],
        folder: Path | None,
        destination: Destination,
        earlier: set[tuple[str, int]],
    ) -> None:
        self._folder = folder and folder.absolute()
        self._destination = destination
        self._has_verdict = not run.settings.get("collect")
        self._state = load_state(folder, destination)
        with reporting_failures():
            client = self._client = new_client(uploads=True)
            try:
                projects = Projects(client, run, cases, self._state, destination.extend_dataset)
                self._linked = projects.linked
                self._project, self._is_new = next(projects.candidates())
            except BaseException:
                client.close(timeout=0)
                raise
        self._state.experiment_id = str(self._project.id)
        self._sender = Sender(client, self._project, run, cases, self._linked.links)
        self._taken = set() if self._is_new else earlier
        """The case id and repeat of each attempt that the experiment may hold."""
        self._is_resumed = bool(self._taken)
        self._waiting: deque[CaseResult] = deque()
        self._sent: set[str] = set()
        """The ids of the attempts that LangSmith took."""
        self._has_failed = False
        self._pause = PAUSE
        self._limit = LARGE_REQUEST
        self._is_sending = not self._project.end_time
        self._is_usable = self._is_sending
        """False once the run's results cannot end up in this experiment."""
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name="proctor-push", daemon=True)
        self._thread.start()

    @property
    def url(self) -> str | None:
        return url_of(self._project) if self._is_usable else None

    def add(self, result: CaseResult) -> None:
        if result.confirmation:
            return
        attempt = result.case_id, result.repeat
        if attempt in self._taken:  # LangSmith cannot replace a run.
            self._is_sending = self._is_usable = False
        self._taken.add(attempt)
        if self._is_sending and len(self._waiting) < MAX_WAITING:
            self._waiting.append(result)

    def finish(self, report: Report) -> None:
        report.notes += self._linked.notes
        self._has_ended.set()
        self._thread.join(LAST_WAIT)

    def discard(self) -> None:
        self._is_sending = False
        self._folder = None
        self._has_ended.set()
        self._thread.join()
        with closing(self._client), suppress(ProctorError), reporting_failures():
            if self._is_usable and not self._is_resumed:
                delete_project(self._client, self._project)

    def complete(self, report: Report) -> str:
        """After `finish`. Returns the URL once everything has been read back."""
        self._thread.join()
        with closing(self._client), as_incomplete_push(), reporting_failures() as upload_errors:
            if self._is_usable:
                target = Experiment(self._client, self._project, report, upload_errors)
                gaps = target.everything() if self._is_new and not self._has_failed else target.gaps()
                if target.can_fill(gaps):
                    gaps.attempts = {key: gap for key, gap in gaps.attempts.items() if key not in self._sent}
                    complete(self._client, target, gaps, self._linked, report, self._state)
                    url = url_of(self._project)
                    remember(report, self._state, url=url)
                    return url
        return push(report, **self._destination._asdict())

    def _keep_sending(self) -> None:
        with suppress(ProctorError), reporting_failures():
            takes_multipart(self._client)  # The client caches the answer, so no result has to wait for it.
        while not self._has_ended.wait(self._pause):
            self._send_waiting()
        self._send_waiting()
        with suppress(ProctorError), reporting_failures():
            self._leave()

    def _send_waiting(self) -> None:
        if not (self._is_sending and self._waiting):
            return
        ids: list[str] = []
        try:
            with reporting_failures() as upload_errors:
                if not self._sent:
                    self._save(gave_up_at=None)
                self._sender.send(self._take_waiting(ids), self._limit, upload_errors.messages)
            refusals = upload_errors.messages
        except Exception as error:  # The end of the push meets the same fault, and reports it.
            refusals = [str(error)]
        if not refusals:
            self._sent.update(ids)
            self._pause = PAUSE
            return
        self._pause = min(2 * self._pause, LONGEST_PAUSE)
        self._has_failed = True
        if not all(map(is_transient, refusals)):
            if self._limit is SMALL_REQUEST:
                self._is_sending = False
            self._limit = SMALL_REQUEST

    def _leave(self) -> None:
        """No `complete` may follow, so an empty experiment is removed, and any other is left ready for `push`."""
        if self._project.end_time:
            return
        if self._sent or not is_empty(self._client, self._project):
            self._save(gave_up_at=time.time())
        else:
            self._is_usable = False
            delete_project(self._client, self._project)

    def _save(self, gave_up_at: float | None) -> None:
        self._state.url = None
        self._state.gave_up_at = gave_up_at
        save_state(self._folder, self._state)

    def _take_waiting(self, ids: list[str]) -> Iterator[tuple[AttemptUpload, Gap]]:
        for _ in range(len(self._waiting)):
            attempt = AttemptUpload(self._waiting.popleft().storable(), self._project.id, self._has_verdict)
            ids.append(attempt.id)
            yield attempt, Gap.whole(attempt)
