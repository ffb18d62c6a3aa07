"""Ways out of the process whose traffic cannot be read. Using one is a sign of work that the trace does not hold."""

import functools
import os
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from ..._util.import_hooks import when_imported
from .. import strays
from ..claims import current_claim
from ..recorder import Stop, current
from ..unseen import Signs, note_contact
from .private import GRPC_CALLS, POOL_JOB, grpc_method
from .requests import is_sending, is_watching

_MODEL_SERVICE = re.compile(r"GenerateContent|Predict|Embed|[./]Chat/|GetCompletion|/realtime|/responses")
_RUN_BY_LIBRARIES = ("file", "gcc", "git", "ld", "ldconfig", "objdump", "uname")
"""Programs that libraries run once, to learn about the machine."""


def install() -> None:
    _watch("http.client:HTTPConnection.putrequest", _on_plain_request)
    _watch("websockets.protocol:Protocol.send_text", _on_websocket)
    _watch("subprocess:Popen.__init__", _on_program)
    _watch("multiprocessing.process:BaseProcess.start", _on_child)
    _watch("concurrent.futures.process:ProcessPoolExecutor.submit", _on_child)
    _watch(POOL_JOB, _on_child)
    for module, methods in GRPC_CALLS.items():
        _watch(f"{module}:{','.join(methods)}", _on_grpc)
    if hasattr(os, "register_at_fork"):  # A copy of the recorder is of no use to anyone.
        os.register_at_fork(after_in_child=lambda: current.set(None))


def _watch(place: str, on_call: Callable[..., None]) -> None:
    """`place` is `module:Class.method`, with more methods after commas."""
    module_name, _, methods = place.partition(":")

    def patch(module: ModuleType) -> None:
        for method in methods.split(","):
            class_name, _, name = method.partition(".")
            owner = getattr(module, class_name, None)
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
    from .formats import format_for

    path = urlsplit(url).path
    if not is_sending(path):
        _on_contact(connection.host, "http.client", is_model=method == "POST" and format_for(path) is not None)


def _on_websocket(protocol: object, *_: object, **__: object) -> None:
    if uri := getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None):  # A server's side has neither.
        _on_contact(uri.host, "a WebSocket", is_model=bool(_MODEL_SERVICE.search(uri.path)))


def _on_grpc(method: object, *_: object, **__: object) -> None:
    name = grpc_method(method)
    _on_contact(name, "gRPC", is_model=bool(_MODEL_SERVICE.search(name)))


def _on_program(process: object, args: object = "", *_: object, **__: object) -> None:
    first = args[0] if isinstance(args, list | tuple) and args else str(args).partition(" ")[0]
    name = os.path.basename(str(first))
    if (recorder := current.get()) and name not in _RUN_BY_LIBRARIES:
        note_contact(recorder, f"the program {name}")


def _on_child(starter: object, *_: object, **__: object) -> None:
    if (recorder := current.get()) and type(starter).__name__ != "ThreadPool":
        recorder.source(Signs).has_children = True


def _on_contact(name: str, channel: str, *, is_model: bool) -> None:
    recorder, claim = current.get(), current_claim.get()
    reason = f"A model was called over {channel}, which Proctor cannot read or replay."
    if recorder is None or recorder.is_closed:
        if is_model:
            strays.add()
            if strays.are_refused():
                raise Stop(reason)
    elif not is_model:
        note_contact(recorder, name)
    elif recorder.playback and recorder.playback.is_offline:
        recorder.stop("error", reason)
    elif recorder.sees_requests and not (claim and claim.is_open):
        recorder.source(Signs).unread_call = reason
