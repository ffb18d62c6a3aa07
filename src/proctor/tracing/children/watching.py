"""Has Python and Node programs load a watcher, and answers what the watchers ask."""

import contextlib
import itertools
import os
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from contextvars import Context
from weakref import WeakValueDictionary

import msgspec

from ..recorder import Stop

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "watchers")
_LONGEST_QUESTION = 1 << 22


class Question(msgspec.Struct):
    """About a request's first bytes, a library whose requests cannot be read, or a program to start."""

    token: str
    request: str = ""
    library: str = ""
    words: list[str] = []
    path: str | None = None
    folder: str | None = None
    can_watch: bool = False


Judge = Callable[[Question], None]
"""Raises Stop to refuse."""


class _Desk:
    """Listens on the loopback interface, from the first watched program until the process ends."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._secret = secrets.token_hex(16)
        self._numbers = itertools.count()
        self._judges: WeakValueDictionary[str, Judge] = WeakValueDictionary()
        _start_thread(self._serve)

    def address_of(self, judge: Judge) -> str:
        token = f"{self._secret}-{next(self._numbers)}"
        self._judges[token] = judge
        return f"{self._listener.getsockname()[1]} {token}"

    def _serve(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                _start_thread(self._answer, self._listener.accept()[0])

    def _answer(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines, contextlib.suppress(OSError, ValueError):
            line = lines.readline(_LONGEST_QUESTION).replace(b"\\udc", b"\\u00")  # A file name need not be UTF-8.
            question = msgspec.json.decode(line, type=Question)
            if judge := self._judges.get(question.token):
                try:
                    judge(question)
                except Stop:
                    connection.sendall(b"n")
                else:
                    connection.sendall(b"y")


_desk: _Desk | None = None
_lock = threading.Lock()


def variables_for(judge: Judge, environment: Mapping[str, str], *, is_replay: bool) -> dict[str, str]:
    """What to set for a program. Once `judge` has been collected, the program is refused everything in a replay."""
    global _desk
    with _lock:
        if _desk is None or _desk.pid != os.getpid():
            _desk = _Desk()
        address = _desk.address_of(judge)
    for_node = msgspec.json.encode(os.path.join(_FOLDER, "watch.cjs")).decode()
    return {
        "PROCTOR_WATCHER": f"{address} {'replay' if is_replay else 'live'}",
        "PYTHONPATH": os.pathsep.join(filter(None, (_FOLDER, environment.get("PYTHONPATH")))),
        "NODE_OPTIONS": f"--require {for_node} {environment.get('NODE_OPTIONS', '')}".strip(),
    }


def _start_thread(target: Callable[..., None], *args: object) -> None:
    Context().run(threading.Thread(target=target, args=args, name="proctor-watcher", daemon=True).start)
