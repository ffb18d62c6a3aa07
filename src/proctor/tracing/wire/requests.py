"""Decides what becomes of each HTTP request that a hook sees."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from msgspec import Struct

from ..._util import secrets
from ..recorder import Recorder, current
from ..unseen import strays
from ..unseen.signs import noting_faults
from .http import Canned, Outgoing

if TYPE_CHECKING:
    from .round_trip import Listener


class _Sending(Struct, frozen=True):
    """What a hook is sending. One library may send through another, and the request counts once."""

    path: str | None
    is_listened_to: bool


_NOTHING = _Sending(None, is_listened_to=False)
_sending: ContextVar[_Sending] = ContextVar("proctor_sending", default=_NOTHING)


def is_hooked(path: str) -> bool:
    """Whether a request on its way out has passed a hook. A library may follow a model's redirect to another path."""
    sent = _sending.get()
    return sent.path == path or sent.is_listened_to


def is_refused(ended: Recorder | None) -> bool:
    """For a call in no running attempt. What an agent left running in a replay may outlive the run."""
    is_replay = ended is not None and ended.playback is not None and ended.playback.is_offline
    return strays.are_refused() or (ended is not None and is_replay and ended.has_left_work)


class sending:
    """A context around a hook's own sending. As a class, it takes a third of a generator's time."""

    def __init__(self, outgoing: Outgoing, listener: "Listener | None") -> None:
        self._path = outgoing.path
        self._listener = listener

    def __enter__(self) -> None:
        self._token = _sending.set(_Sending(self._path, self._listener is not None or _sending.get().is_listened_to))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is not None and self._listener:
                self._listener.fail(error)
        finally:
            _sending.reset(self._token)


def intercept(outgoing: Outgoing) -> "Listener | None":
    """None for a request that the hook only has to send. Raises Stop for one that must not be sent."""
    if _sending.get().path == outgoing.path:
        return None
    recorder = current.get()
    if recorder is None or (recorder.is_closed and not recorder.stopped):
        return _intercept_stray(outgoing, is_refused(recorder))
    with noting_faults(recorder):
        return _load_intercept_in_attempt()(outgoing, recorder)
    return None


@functools.cache
def _load_intercept_in_attempt() -> Callable[[Outgoing, Recorder], "Listener | None"]:
    """An agent that makes no request does not import it, and one that does is spared an import statement each time."""
    from .calls import intercept_in_attempt

    return intercept_in_attempt


def _intercept_stray(outgoing: Outgoing, must_refuse: bool) -> "Listener | None":
    from ..remote.work import starts_run
    from .recognition import recognise
    from .services import is_for_an_agent

    if not (must_refuse or strays.are_watched()):
        return None
    if not (starts_run(outgoing) or recognise(outgoing) or is_for_an_agent(outgoing, strays.outside())):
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
