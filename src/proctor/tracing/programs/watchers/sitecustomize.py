"""Runs at the start of a Python program that an agent has started, and asks Proctor before anything leaves it.

That may be any Python from 3.8, with none of our packages. One that opens no socket imports nothing for this.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VARIABLE = os.environ.get("PROCTOR_WATCHER", "")
_FOLDER = os.path.dirname(__file__)
_UNREADABLE = ("pycurl", "curl_cffi", "primp", "vllm", "mlx")
"""Their compiled code reaches a model without Python's sockets."""
_UNREADABLE_IN_USE = {
    "grpc._channel": "Channel.__init__",
    "grpc.aio._channel": "Channel.__init__",
    "uvloop": "Loop.__init__",
    "llama_cpp.llama": "Llama.generate",
    "transformers.generation.utils": "GenerationMixin.generate",
    "gpt4all.gpt4all": "GPT4All.generate",
    "ctransformers.llm": "LLM.generate",
    "onnxruntime_genai": "Generator.__init__",
}
"""The same for libraries that many programs import and never use."""
_RUN_TOKEN_LOOPS = ("torch", "torch._dynamo", "onnxruntime")
_TIMEOUT = 30.0
_METHODS = (b"POST ", b"PUT ", b"PRI * ")
_LONGEST = 1 << 18
_heads: dict[int, bytes] = {}
"""By connection, a request whose body is still to come."""
_has_watched_sockets = False


def _ask(**question: object) -> None:
    import _socket
    import json

    address, _, caller = _VARIABLE.partition(" ")
    port, token, proof, mode = address.split("-")
    question.update(caller=caller, is_replay=mode == "replay")
    connection, answer = _socket.socket(), b""
    try:
        connection.settimeout(_TIMEOUT)
        connection.connect(("127.0.0.1", int(port)))
        connection.sendall(token.encode())
        if connection.recv(len(proof)) == proof.encode():
            connection.sendall(json.dumps(question, default=os.fsdecode).encode() + b"\n")
            answer = connection.recv(1)
    except OSError:
        pass  # The run has ended.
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
    _ask(words=words, variables=dict(variables), folder=os.path.abspath(folder or ""), can_watch=can_watch)  # type: ignore[call-overload]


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


class _Finder:
    """Has each of `_UNREADABLE_IN_USE` and `_RUN_TOKEN_LOOPS` watched once it has been imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _UNREADABLE_IN_USE and name not in _RUN_TOKEN_LOOPS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    (_watch_tokens if name in _RUN_TOKEN_LOOPS else _watch_use)(module)

            spec.loader.exec_module = exec_module
        return spec


def _watch_tokens(module: Any) -> None:
    import importlib.util

    file = os.path.join(_FOLDER, os.pardir, os.pardir, "unseen", "token_loops.py")
    spec: Any = importlib.util.spec_from_file_location("proctor_token_loops", file)
    loops = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loops)
    inputs = loops.Inputs()

    def on_tokens(library: str, model: object, batch: object) -> None:
        if inputs.begins_loop(model, batch):
            _ask(library=library)

    loops.WATCHERS[module.__name__](module, on_tokens)


def _watch_use(module: Any) -> None:
    import functools

    class_name, name = _UNREADABLE_IN_USE[module.__name__].split(".")
    owner = getattr(module, class_name, None)
    if owner is None or not hasattr(owner, name):
        return
    method = getattr(owner, name)

    @functools.wraps(method)
    def ask_and_call(*args: object, **kwargs: object) -> object:
        _ask(library=module.__name__.partition(".")[0])
        return method(*args, **kwargs)

    setattr(owner, name, ask_and_call)


def _run_hidden_module() -> None:
    """This file stands in front of any `sitecustomize` that the program has."""
    sys.path[:] = [each for each in sys.path if each != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    if _VARIABLE:
        sys.addaudithook(_on_event)
        sys.meta_path.insert(0, _Finder())
    _run_hidden_module()
