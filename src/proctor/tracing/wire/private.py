"""What the hooks need of HTTP libraries' internals. tests/test_private_names.py fails when one of them moves."""

import functools
import io
from collections.abc import Awaitable, Callable
from typing import Any

from .http import Canned

_GRPC_KINDS = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
GRPC_CALLS = {
    "grpc._channel": [
        f"_{kind}MultiCallable.{method}" for kind in _GRPC_KINDS for method in ("__call__", "with_call", "future")
    ],
    "grpc.aio._channel": [f"{kind}MultiCallable.__call__" for kind in _GRPC_KINDS],
}


def wrap_httpx_transports(httpx: Any, wrap: Callable[[object], object]) -> None:
    """Every client asks this for each request, so clients that exist already are reached too."""

    def wrapping(choose: Callable[[object, object], object]) -> object:
        return functools.wraps(choose)(lambda client, url: wrap(choose(client, url)))

    for client_class in (httpx.Client, httpx.AsyncClient):
        client_class._transport_for_url = wrapping(client_class._transport_for_url)


def wrap_aiohttp_requests(session_class: Any, wrapper: Callable[..., Awaitable[object]]) -> None:
    send = session_class._request

    @functools.wraps(send)
    async def request(session: object, method: str, str_or_url: object, **options: object) -> object:
        return await wrapper(send, session, method, str_or_url, **options)

    session_class._request = request


def absolute_url(session: Any, url: object) -> Any:
    return session._build_url(url)


def canned_aiohttp_response(aiohttp: Any, canned: Canned, method: str, url: Any) -> Any:
    """A response's constructor wants a connection, and changes between releases."""
    import asyncio
    from http.client import responses

    from multidict import CIMultiDict, CIMultiDictProxy

    response = aiohttp.ClientResponse.__new__(aiohttp.ClientResponse)
    response.method, response.version = method, aiohttp.HttpVersion11
    response.status, response.reason = canned.status, responses.get(canned.status, "")
    response._url = response._real_url = url
    response._headers = CIMultiDictProxy(CIMultiDict(canned.headers))
    response._raw_headers = tuple((name.encode(), value.encode()) for name, value in canned.headers.items())
    response._request_info = aiohttp.RequestInfo(url, method, CIMultiDictProxy(CIMultiDict()), url)
    response._loop, response._cache, response._traces = asyncio.get_running_loop(), {}, []
    response._body, response._history, response._session = None, (), None  # Older releases have no defaults.
    response._resolve_charset = lambda *_: "utf-8"
    response.content = filled_stream_reader(aiohttp, b"".join(canned.chunks))
    return response


def filled_stream_reader(aiohttp: Any, data: bytes) -> Any:
    import asyncio

    reader = aiohttp.StreamReader(_NoConnection(), max(len(data), 2**16), loop=asyncio.get_running_loop())
    reader.feed_data(data)
    reader.feed_eof()
    return reader


class _NoConnection:
    connected = True
    _reading_paused = False

    def resume_reading(self, *args: object, **options: object) -> None:
        pass


def replace_urllib3_source(response: Any, source: io.BytesIO) -> None:
    """A response counts as closed, and `stream` ends, when its source is closed."""
    response._fp = source


def grpc_method(callable_method: Any) -> str:
    return str(getattr(callable_method, "_method", b"a gRPC service"), errors="replace")
