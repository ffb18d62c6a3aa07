"""Decides what becomes of each HTTP request that a hook sees."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ..._util import secrets
from .. import strays
from ..recorder import Recorder, current
from ..unseen import Signs, note_contact, noting_faults
from .http import Canned, Outgoing

if TYPE_CHECKING:
    from .round_trip import Listener


class RequestCount:
    count = 0


_tallies: ContextVar[tuple[RequestCount, ...]] = ContextVar("proctor_tallies", default=())
_sending: ContextVar[str | None] = ContextVar("proctor_sending", default=None)
"""The path that a hook is sending to. One library may send through another, and the request counts once."""
_is_listened_to: ContextVar[bool] = ContextVar("proctor_is_listened_to", default=False)


@contextlib.contextmanager
def counting() -> Iterator[RequestCount]:
    """Count the requests to models that are made within this, also by the tasks and threads that it starts."""
    tally, outer = RequestCount(), _tallies.get()
    _tallies.set((*outer, tally))
    try:
        yield tally
    finally:
        _tallies.set(outer)


def is_watching() -> bool:
    return current.get() is not None or strays.are_watched()


def is_hooked(path: str) -> bool:
    """Whether a request on its way out has passed a hook. A library may follow a model's redirect to another path."""
    return _sending.get() == path or _is_listened_to.get()


def is_refused(ended: Recorder | None) -> bool:
    """For a call in no running attempt. What an agent left running in a replay may outlive the run."""
    is_replay = ended is not None and ended.playback is not None and ended.playback.is_offline
    return strays.are_refused() or (ended is not None and is_replay and ended.source(Signs).has_left_work)


@contextlib.contextmanager
def sending(outgoing: Outgoing, listener: "Listener | None") -> Iterator[None]:
    token = _sending.set(outgoing.path)
    listened = _is_listened_to.set(listener is not None or _is_listened_to.get())
    try:
        yield
    except BaseException as error:
        if listener:
            listener.fail(error)
        raise
    finally:
        _is_listened_to.reset(listened)
        _sending.reset(token)


def intercept(outgoing: Outgoing) -> "Listener | None":
    """None for a request that the hook only has to send. Raises Stop for one that must not be sent."""
    if _sending.get() == outgoing.path:
        return None
    recorder = current.get()
    if recorder is None or (recorder.is_closed and not recorder.stopped):
        return _intercept_stray(outgoing, is_refused(recorder))
    with noting_faults(recorder):
        return _intercept_in_attempt(outgoing, recorder)
    return None


def _intercept_in_attempt(outgoing: Outgoing, recorder: Recorder) -> "Listener | None":
    from ..remote.account import take_request
    from .calls import WireCalls
    from .recognition import recognise

    secrets.read_request(outgoing.headers, outgoing.query)
    if take_request(recorder, outgoing) or not recorder.sees_requests:
        return None
    recognised = recognise(outgoing)
    if recognised is None:
        note_contact(recorder, outgoing.host)
        return recorder.source(WireCalls).start_free(outgoing) if recorder.playback else None
    wire_format, _ = recognised
    for tally in _tallies.get():
        tally.count += not wire_format.is_embedding
    return recorder.source(WireCalls).start(outgoing, *recognised)


def _intercept_stray(outgoing: Outgoing, must_refuse: bool) -> "Listener | None":
    from ..remote.account import starts_run
    from .recognition import recognise

    if not ((must_refuse or strays.are_watched()) and (starts_run(outgoing) or recognise(outgoing))):
        return None
    secrets.read_request(outgoing.headers, outgoing.query)
    strays.add()
    return _Refusal() if must_refuse else None


class _Refusal:
    """Answers as a provider would to a bad request. Stop would end the thread that other cases are waiting for."""

    canned: Canned | None = Canned(
        400,
        {"content-type": "application/json"},
        [b'{"error": {"message": "Proctor cannot replay this request. %s"}}' % strays.NOTE.encode()],
    )

    wants_rest = False

    def _ignore(self, *_: object, **__: object) -> None:
        pass

    begin = feed = end = close = fail = _ignore
