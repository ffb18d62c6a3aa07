"""Ways out of the process whose traffic cannot be read. Using one is a sign of work that the trace does not hold."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..._util.import_hooks import when_imported
from ..patching import is_watching, watch
from ..recorder import Stop, current
from ..unseen import strays
from ..unseen.signs import Signs, is_in_model, note_contact
from .http import Outgoing
from .private import GRPC_CALLS, grpc_method
from .raw import is_model_request, is_model_service, read_raw_request, unread_request
from .requests import is_hooked, is_refused, sending

if TYPE_CHECKING:
    from .services import Service

_LONGEST = 1 << 18
_head: ContextVar[tuple[int, bytes] | None] = ContextVar("head", default=None)
"""The id of a connection, and the head of a request whose body is still to be written to it."""


def install() -> None:
    when_imported("http.client", _watch_plain_requests)
    watch("socket:socket.send,socket.sendall", _on_bytes)
    watch("ssl:SSLSocket.send,SSLObject.write", _on_bytes)
    watch("asyncio.streams:StreamWriter.write", _on_bytes)
    watch("websockets.protocol:Protocol.send_text", _on_websocket)
    for module, methods in GRPC_CALLS.items():
        watch(f"{module}:{','.join(methods)}", _on_grpc)


def _watch_plain_requests(module: ModuleType) -> None:
    """For http.client, which carries urllib.request."""
    request, get_response = module.HTTPConnection.request, module.HTTPConnection.getresponse

    @functools.wraps(request)
    def check_and_request(connection: Any, method: str, url: str, body: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not is_watching():
            return request(connection, method, url, body, *args, **kwargs)
        host = connection.host if connection.port in (80, 443) else f"{connection.host}:{connection.port}"
        content = body.encode(errors="replace") if isinstance(body, str) else body
        outgoing = unread_request(method, host, url, content if isinstance(content, bytes) else None)
        connection.proctor_service = _on_request(outgoing, "http.client", sees_reply=True)
        with sending(outgoing, None):
            return request(connection, method, url, body, *args, **kwargs)

    @functools.wraps(get_response)
    def get_and_watch_response(connection: Any) -> Any:
        response = get_response(connection)
        if service := vars(connection).pop("proctor_service", None):
            service.begin(response.status, response.headers)
            for name in ("read", "read1", "readline"):
                setattr(response, name, functools.partial(_read, response, getattr(response, name), service))
        return response

    module.HTTPConnection.request, module.HTTPConnection.getresponse = check_and_request, get_and_watch_response


def _read(response: Any, read: Callable[..., bytes], service: "Service", *args: object, **kwargs: object) -> bytes:
    data = read(*args, **kwargs)
    service.feed(data)
    if response.isclosed():
        service.end()
    return data


def _on_bytes(connection: object, data: object = None, *_: object, **__: object) -> None:
    """Some clients write HTTP themselves, as DSPy's does."""
    if not isinstance(data, bytes | bytearray | memoryview) or is_hooked(""):
        return
    if (head := _head.get()) and head[0] == id(connection):
        _head.set(None)
        data = head[1] + data[:_LONGEST]
    elif b" HTTP/1." not in bytes(data[:2048]):
        return
    data = bytes(data[:_LONGEST])
    if (outgoing := read_raw_request(data)) and not is_hooked(outgoing.path):
        if outgoing.method == "POST" and data.endswith(b"\r\n\r\n"):
            _head.set((id(connection), data))
        _on_request(outgoing, "a client's own socket")


def _on_request(outgoing: Outgoing, channel: str, *, sees_reply: bool = False) -> "Service | None":
    if is_hooked(outgoing.path):
        return None
    from . import services

    is_model, recorder = is_model_request(outgoing), current.get()
    _on_contact(outgoing.host, channel, is_model=is_model)
    if is_model:
        return None
    if sees_reply and recorder:
        return services.listen_to(recorder, outgoing)
    services.check_unread(recorder, outgoing, recorder.outside if recorder else strays.outside())
    return None


def _on_websocket(protocol: object, data: bytes = b"", *_: object, **__: object) -> None:
    if uri := getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None):  # A server's side has neither.
        if is_model_service(uri.path):
            _on_contact(uri.host, "a WebSocket", is_model=True)
        else:
            _on_request(unread_request("POST", uri.host, uri.path, bytes(data)), "a WebSocket")


def _on_grpc(method: object, request: object = None, *_: object, **__: object) -> None:
    name = grpc_method(method)
    _on_contact(name, "gRPC", is_model=is_model_service(name))
    if recorder := current.get():
        from . import services

        services.check_grpc(recorder, name, request)


def _on_contact(name: str, channel: str, *, is_model: bool) -> None:
    recorder = current.get()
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
    elif recorder.sees_requests and not is_in_model(recorder):
        recorder.source(Signs).unseen.append(reason)
