"""Decides what becomes of each HTTP request that a hook sees."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ..._util import secrets
from .. import strays
from ..recorder import Recorder, current
from ..unseen import note_contact, noting_faults
from .http import Canned, Outgoing

if TYPE_CHECKING:
    from .round_trip import Listener


class RequestCount:
    count = 0


_tallies: ContextVar[tuple[RequestCount, ...]] = ContextVar("proctor_tallies", default=())
_sending: ContextVar[str | None] = ContextVar("proctor_sending", default=None)
"""The path that a hook is sending to. One library may send through another, and the request counts once."""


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


def is_sending(path: str) -> bool:
    return _sending.get() == path


@contextlib.contextmanager
def sending(outgoing: Outgoing, listener: "Listener | None") -> Iterator[None]:
    token = _sending.set(outgoing.path)
    try:
        yield
    except BaseException as error:
        if listener:
            listener.fail(error)
        raise
    finally:
        _sending.reset(token)


def intercept(outgoing: Outgoing) -> "Listener | None":
    """None for a request that the hook only has to send. Raises Stop for one that must not be sent."""
    if is_sending(outgoing.path):
        return None
    recorder = current.get()
    if recorder is None or (recorder.is_closed and not recorder.stopped):
        return _intercept_stray(outgoing)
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
        return None
    wire_format, _ = recognised
    for tally in _tallies.get():
        tally.count += not wire_format.is_embedding
    return recorder.source(WireCalls).start(outgoing, *recognised)


def _intercept_stray(outgoing: Outgoing) -> "Listener | None":
    from ..remote.account import starts_run
    from .recognition import recognise

    if not (strays.are_watched() and (starts_run(outgoing) or recognise(outgoing))):
        return None
    secrets.read_request(outgoing.headers, outgoing.query)
    strays.add()
    return _Refusal() if strays.are_refused() else None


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
