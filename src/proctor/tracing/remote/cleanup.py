"""Cancels runs and deletes threads in the background, since an attempt may be ended by the watchdog."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import Context

from ..recorder import Recorder

_WAIT_SECONDS = 5.0
_working: set[threading.Thread] = set()
is_needed = False
"""This process has started a run on a server."""


def new_thread_id(recorder: Recorder) -> str:
    """An id that is made for one attempt. Only a server's threads with such an id are ours to delete."""
    import uuid

    thread_id = str(uuid.uuid4())
    recorder.source(_own_ids).add(thread_id)
    return thread_id


def is_own(recorder: Recorder, thread_id: str | None) -> bool:
    return thread_id in recorder.source(_own_ids)


def _own_ids(recorder: Recorder) -> set[str]:
    return set()


def start(requests: Sequence[Callable[[], object]]) -> None:
    """Make the requests in their order. A run may have ended, or its server gone, so any of them may fail."""

    def work() -> None:
        for request in requests:
            with contextlib.suppress(Exception):
                request()
        _working.discard(thread)

    thread = threading.Thread(target=work, name="proctor-cleanup", daemon=True)
    _working.add(thread)
    Context().run(thread.start)


def wait() -> None:
    """For the end of a run. A server that does not answer cannot hold that up for long."""
    deadline = time.monotonic() + _WAIT_SECONDS
    for thread in list(_working):
        if thread.is_alive():
            thread.join(max(0.0, deadline - time.monotonic()))
