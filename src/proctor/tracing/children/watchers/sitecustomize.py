"""Runs at the start of a Python program that an agent has started, and asks Proctor before anything leaves it.

That may be any Python from 3.8, with none of our packages. One that opens no socket imports nothing for this.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ADDRESS = os.environ.get("PROCTOR_WATCHER", "")
_FOLDER = os.path.dirname(__file__)
_UNREADABLE = ("grpc", "uvloop", "pycurl", "curl_cffi", "primp", "vllm", "mlx")
"""Their compiled code reaches a model without Python's sockets."""
_METHODS = (b"POST ", b"PUT ", b"PRI * ")
_LONGEST = 1 << 18
_heads: dict[int, bytes] = {}
"""By connection, a request whose body is still to come."""
_has_watched_sockets = False


def _ask(**question: object) -> None:
    import _socket
    import json

    port, token, mode = _ADDRESS.split()
    connection = _socket.socket()
    try:
        connection.connect(("127.0.0.1", int(port)))
        connection.sendall(json.dumps({"token": token, **question}, default=os.fsdecode).encode() + b"\n")
        answer = connection.recv(1)
    except OSError:
        answer = b""
    finally:
        connection.close()
    if answer == b"n" or (not answer and mode == "replay"):
        raise PermissionError("Proctor is replaying, and cannot replay this.")


def _on_write(connection: object, data: Any) -> None:
    head = _heads.pop(id(connection), b"")
    if head or bytes(data[:6]).startswith(_METHODS):
        request = head + bytes(data[:_LONGEST])
        if not head and request.endswith(b"\r\n\r\n"):
            _heads[id(connection)] = request
        _ask(request=request.decode("latin-1"))
    elif bytes(data[:4]) == b"GET " and b"upgrade: websocket" in bytes(data[:4096]).lower():
        _ask(request=bytes(data[:4096]).decode("latin-1"))


def _watch(owner: Any, name: str) -> None:
    write = getattr(owner, name)

    def ask_and_write(connection: object, data: Any, *args: object, **kwargs: object) -> object:
        parts = data
        if name == "sendmsg":
            data = list(data)
            parts = b"".join(data)
        if isinstance(parts, (bytes, bytearray, memoryview)):
            _on_write(connection, parts)
        return write(connection, data, *args, **kwargs)

    setattr(owner, name, ask_and_write)


def _watch_sockets() -> None:
    import socket

    for name in ("send", "sendall", "sendmsg"):
        if hasattr(socket.socket, name):
            _watch(socket.socket, name)
    try:
        import ssl
    except ImportError:
        return
    _watch(ssl.SSLSocket, "send")
    _watch(ssl.SSLObject, "write")


def _on_program(words: Any, environment: Any, folder: object = None) -> None:
    given = {os.fsdecode(name): os.fsdecode(value) for name, value in (environment or {}).items()}
    variables = os.environ if environment is None else given
    is_watched = all(_FOLDER in variables.get(name, "") for name in ("PYTHONPATH", "NODE_OPTIONS"))
    words = words.split() if isinstance(words, str) else list(words)
    can_watch = is_watched and "PROCTOR_WATCHER" in variables
    _ask(words=words, path=variables.get("PATH"), folder=os.path.abspath(folder or ""), can_watch=can_watch)  # type: ignore[call-overload]


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    global _has_watched_sockets
    if event == "socket.connect" and not _has_watched_sockets:
        _has_watched_sockets = True
        _watch_sockets()
    elif event == "subprocess.Popen":
        _on_program(args[1], args[3], args[2])
    elif event in ("os.exec", "os.posix_spawn"):
        _on_program([args[0], *args[1][1:]], args[2])
    elif event == "os.system":
        _on_program(["sh", "-c", args[0]], None)
    elif event == "import" and args[1] and args[0].partition(".")[0] in _UNREADABLE:
        _ask(library=args[0].partition(".")[0])


def _run_hidden_module() -> None:
    """This file stands in front of any `sitecustomize` that the program has."""
    sys.path[:] = [each for each in sys.path if each != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    if _ADDRESS:
        sys.addaudithook(_on_event)
    _run_hidden_module()
