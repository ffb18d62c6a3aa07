"""Ways out of the process whose traffic cannot be read. Using one is a sign of work that the trace does not hold."""

import functools
import os
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..._util.import_hooks import when_imported
from .. import strays
from ..claims import current_claim
from ..recorder import Stop, current
from ..unseen import Signs, note_contact
from .private import GRPC_CALLS, POOL_JOB, grpc_method
from .requests import is_hooked, is_refused, is_watching

_MODEL_SERVICE = re.compile(r"GenerateContent|Predict|Embed|[./]Chat/|GetCompletion|/realtime|/responses")
_REQUEST_HEAD = re.compile(rb"([A-Z]{3,7}) (\S+) HTTP/1\.[01]\r\n(?i:(?:.+\n)*?host: *(\S+))?")


def install() -> None:
    _watch("http.client:HTTPConnection.putrequest", _on_plain_request)
    _watch("socket:socket.send,socket.sendall", _on_bytes)
    _watch("ssl:SSLSocket.send,SSLObject.write", _on_bytes)
    _watch("asyncio.streams:StreamWriter.write", _on_bytes)
    _watch("websockets.protocol:Protocol.send_text", _on_websocket)
    _watch("subprocess:Popen.__init__", _on_program)
    _watch("os:system", functools.partial(_on_program, None))
    _watch("multiprocessing.process:BaseProcess.start", _on_child)
    _watch("concurrent.futures.process:ProcessPoolExecutor.submit", _on_child)
    _watch(POOL_JOB, _on_child)
    for module, methods in GRPC_CALLS.items():
        _watch(f"{module}:{','.join(methods)}", _on_grpc)
    if hasattr(os, "register_at_fork"):  # A copy of the recorder is of no use to anyone.
        os.register_at_fork(after_in_child=lambda: current.set(None))


def _watch(place: str, on_call: Callable[..., None]) -> None:
    """`place` is `module:Class.method` or `module:function`, with more after commas."""
    module_name, _, methods = place.partition(":")

    def patch(module: ModuleType) -> None:
        for method in methods.split(","):
            class_name, _, name = method.rpartition(".")
            owner = getattr(module, class_name, None) if class_name else module
            if hasattr(owner, name):
                setattr(owner, name, _reporting(getattr(owner, name), on_call))

    when_imported(module_name, patch)


def _reporting(method: Callable[..., object], on_call: Callable[..., None]) -> Callable[..., object]:
    @functools.wraps(method)
    def report_and_call(*args: object, **kwargs: object) -> object:
        if is_watching():
            on_call(*args, **kwargs)
        return method(*args, **kwargs)

    return report_and_call


def _on_plain_request(connection: Any, method: str, url: str, *_: object, **__: object) -> None:
    _on_request(connection.host, method, url, "http.client")


def _on_bytes(connection: object, data: object = None, *_: object, **__: object) -> None:
    """Some clients write HTTP themselves, as DSPy's does."""
    if isinstance(data, bytes | bytearray | memoryview) and (head := _REQUEST_HEAD.match(bytes(data[:2048]))):
        method, url, host = (part.decode("latin-1") for part in head.groups(b"a server"))
        _on_request(host, method, url, "a client's own socket")


def _on_request(host: str, method: str, url: str, channel: str) -> None:
    path = re.sub(r"^\w+://[^/]*|\?.*", "", url)  # Through a proxy it is the whole address.
    if not is_hooked(path):
        from .formats import is_model_path

        _on_contact(host, channel, is_model=method == "POST" and is_model_path(path))


def _on_websocket(protocol: object, *_: object, **__: object) -> None:
    if uri := getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None):  # A server's side has neither.
        _on_contact(uri.host, "a WebSocket", is_model=bool(_MODEL_SERVICE.search(uri.path)))


def _on_grpc(method: object, *_: object, **__: object) -> None:
    name = grpc_method(method)
    _on_contact(name, "gRPC", is_model=bool(_MODEL_SERVICE.search(name)))


def _on_program(process: object, args: object = "", *_: object, **__: object) -> None:
    if recorder := current.get():
        from .programs import Command

        command = Command(args)
        if command.calls_a_model():
            _on_contact(command.name, f"the program {command.name}", is_model=True)
        else:
            command.note(recorder)


def _on_child(starter: object, *_: object, **__: object) -> None:
    if (recorder := current.get()) and type(starter).__name__ != "ThreadPool":
        recorder.source(Signs).has_children = True


def _on_contact(name: str, channel: str, *, is_model: bool) -> None:
    recorder, claim = current.get(), current_claim.get()
    reason = f"A model was called over {channel}, which Proctor cannot read or replay."
    if recorder is None or recorder.is_closed:
        if is_model:
            strays.add()
            if is_refused(recorder):
                raise Stop(reason)
    elif not is_model:
        note_contact(recorder, name)
    elif recorder.playback and recorder.playback.is_offline:
        recorder.stop("error", reason)
    elif recorder.sees_requests and not (claim and claim.is_open):
        signs = recorder.source(Signs)
        signs.unread_call = signs.unread_call or reason
