"""Has Python and Node programs load a watcher, and answers what the watchers ask."""

import contextlib
import os
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from contextvars import Context

import msgspec

from ..._util.secrets import learn
from ..recorder import Stop

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "watchers")
_LONGEST_QUESTION = 1 << 22
_PATIENCE = 30.0


class Question(msgspec.Struct):
    """About a request's first bytes, a library whose requests cannot be read, or a program to start."""

    caller: str
    """As it was given to `variables_for`."""
    is_replay: bool
    request: str = ""
    library: str = ""
    words: list[str] = []
    path: str | None = None
    folder: str | None = None
    can_watch: bool = False


Judge = Callable[[Question], None]
"""Raises Stop to refuse."""


class _Desk:
    """Listens on the loopback interface, from the first watched program until the process ends.

    A watcher sends the token, and is sent the proof before it asks. So nobody else can ask, and whoever gets the port
    after this process has ended is shown no request.
    """

    def __init__(self, judge: Judge) -> None:
        self.pid = os.getpid()
        self._judge = judge
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._token, self._proof = secrets.token_hex(16), secrets.token_hex(16)
        self.address = f"{self._listener.getsockname()[1]}-{self._token}-{self._proof}"
        _start_thread(self._serve)

    def _serve(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                _start_thread(self._answer, self._listener.accept()[0])

    def _answer(self, connection: socket.socket) -> None:
        connection.settimeout(_PATIENCE)
        with connection, connection.makefile("rb") as lines, contextlib.suppress(OSError, ValueError):
            if not secrets.compare_digest(lines.read(len(self._token)), self._token.encode()):
                return
            connection.sendall(self._proof.encode())
            line = lines.readline(_LONGEST_QUESTION).replace(b"\\udc", b"\\u00")  # A file name need not be UTF-8.
            try:
                self._judge(msgspec.json.decode(line, type=Question))
            except Stop:
                connection.sendall(b"n")
            else:
                connection.sendall(b"y")


_desk: _Desk | None = None
_lock = threading.Lock()


def variables_for(judge: Judge, caller: str, environment: Mapping[str, str], *, is_replay: bool) -> dict[str, str]:
    """What to set for a program. One `judge` serves them all, and tells them apart by `caller`."""
    global _desk
    with _lock:
        if _desk is None or _desk.pid != os.getpid():
            _desk = _Desk(judge)
        address = f"{_desk.address}-{'replay' if is_replay else 'live'}"
    # A program may print its environment into a prompt. As a secret, this is in no file and no recorded request's key.
    learn({address: "PROCTOR_WATCHER"})
    for_node = msgspec.json.encode(os.path.join(_FOLDER, "watch.cjs")).decode()
    return {
        "PROCTOR_WATCHER": f"{address} {caller}",
        "PYTHONPATH": os.pathsep.join(filter(None, (_FOLDER, environment.get("PYTHONPATH")))),
        "NODE_OPTIONS": f"--require {for_node} {environment.get('NODE_OPTIONS', '')}".strip(),
    }


def _start_thread(target: Callable[..., None], *args: object) -> None:
    Context().run(threading.Thread(target=target, args=args, name="proctor-watcher", daemon=True).start)
