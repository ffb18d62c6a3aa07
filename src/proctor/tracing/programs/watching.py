"""Has Python and Node programs load a watcher, and answers what the watchers ask."""

import contextlib
import json
import os
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from contextvars import Context

import msgspec

from ..._util.secrets import learn
from ..recorder import Stop
from .shell_lines import prepend_to_variable

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "watchers")
_LONGEST_QUESTION = 1 << 22
_TIMEOUT = 30.0
LOADERS = {
    "PYTHONPATH": (_FOLDER, os.pathsep),
    "NODE_OPTIONS": (f"--require {json.dumps(os.path.join(_FOLDER, 'watch.cjs'), ensure_ascii=False)}", " "),
}
"""By variable, the entry that loads a watcher, and what separates it from other entries."""


class Question(msgspec.Struct):
    """About a request's first bytes, a library whose requests cannot be read, or a program to start."""

    caller: str
    """As it was given to `variables_for`."""
    is_replay: bool
    request: str = ""
    library: str = ""
    words: list[str] = []
    variables: dict[str, str] = {}
    folder: str | None = None
    can_watch: bool = False


Judge = Callable[[Question], None]
"""Raises Stop to refuse."""


class _Server:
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
        connection.settimeout(_TIMEOUT)
        with connection, connection.makefile("rb") as lines, contextlib.suppress(OSError, ValueError):
            if not secrets.compare_digest(lines.read(len(self._token)), self._token.encode()):
                return
            connection.sendall(self._proof.encode())
            # A file name need not be UTF-8, and msgspec refuses the lone surrogates that stand for its bytes.
            question = msgspec.convert(json.loads(lines.readline(_LONGEST_QUESTION)), Question)
            try:
                self._judge(question)
            except Stop:
                connection.sendall(b"n")
            else:
                connection.sendall(b"y")


_server: _Server | None = None
_lock = threading.Lock()


def variables_for(judge: Judge, caller: str, environment: Mapping[str, str], *, is_replay: bool) -> dict[str, str]:
    """What to set for a program. One `judge` serves them all, and tells them apart by `caller`."""
    global _server
    with _lock:
        if _server is None or _server.pid != os.getpid():
            _server = _Server(judge)
        address = f"{_server.address}-{'replay' if is_replay else 'live'}"
    # A program may print its environment into a prompt. As a secret, this is in no file and no recorded request's key.
    learn({address: "PROCTOR_WATCHER"})
    variables = {"PROCTOR_WATCHER": f"{address} {caller}"}
    for name, (entry, separator) in LOADERS.items():
        variables[name] = entry + separator + environment[name] if environment.get(name) else entry
    return variables


def keeping_watchers(line: str) -> str:
    """A shell's command line, changed so that `PYTHONPATH=src pytest` and the like still load the watcher."""
    for name, (entry, separator) in LOADERS.items():
        line = prepend_to_variable(line, name, entry, separator)
    return line


def _start_thread(target: Callable[..., None], *args: object) -> None:
    Context().run(threading.Thread(target=target, args=args, name="proctor-watcher", daemon=True).start)
