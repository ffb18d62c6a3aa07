"""The hook in aiohttp."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import aiohttp

from ..patching import is_watching
from .http import RECORDED_FAILURE, Canned, Outgoing
from .private import absolute_url, canned_aiohttp_response, filled_stream_reader, wrap_aiohttp_requests
from .requests import intercept, sending

if TYPE_CHECKING:
    from .round_trip import Listener

_Send = Callable[..., Awaitable[aiohttp.ClientResponse]]


def install(_: object) -> None:
    wrap_aiohttp_requests(aiohttp.ClientSession, _send)


async def _send(send: _Send, session: aiohttp.ClientSession, method: str, url: Any, **options: Any) -> object:
    if not is_watching() or (outgoing := _describe(session, method, url, options)) is None:
        return await send(session, method, url, **options)
    listener = intercept(outgoing)
    if listener is None:
        with sending(outgoing, None):
            return await send(session, method, url, **options)
    check = options.pop("raise_for_status", None)
    check = session.raise_for_status if check is None else check
    with sending(outgoing, listener):
        if listener.canned:
            await listener.canned.await_cancellation()
            response = _canned(listener.canned, method, absolute_url(session, url))
        else:
            response = await send(session, method, url, raise_for_status=False, **options)
    listener.begin(response.status, response.headers)
    is_decompressed = options.get("auto_decompress")
    is_decompressed = session.auto_decompress if is_decompressed is None else is_decompressed
    response.content = _Content(response.content, listener, is_decompressed=is_decompressed)  # type: ignore[assignment]
    if callable(check):
        await check(response)
    elif check:
        response.raise_for_status()
    return response


def _describe(session: aiohttp.ClientSession, method: str, url: Any, options: dict[str, Any]) -> Outgoing | None:
    """None for a request that aiohttp will refuse."""
    try:
        address = absolute_url(session, url).extend_query(options.get("params") or None)
        body = options.get("data") or b""
        if options.get("json") is not None:
            body = session.json_serialize(options["json"])
        headers = [*session.headers.items(), *dict(options.get("headers") or {}).items()]
    except (TypeError, ValueError):
        return None
    body = body.encode(errors="replace") if isinstance(body, str) else body
    host = address.host_port_subcomponent or ""
    content = body if isinstance(body, bytes) else None
    return Outgoing(method.upper(), host, address.raw_path, address.raw_query_string, headers, content)


def _canned(canned: Canned, method: str, url: object) -> aiohttp.ClientResponse:
    if not canned.status or canned.is_cut:
        kind = aiohttp.ServerTimeoutError if canned.is_timeout else aiohttp.ServerDisconnectedError
        raise kind(RECORDED_FAILURE)
    response: aiohttp.ClientResponse = canned_aiohttp_response(aiohttp, canned, method, url)
    return response


class _Content:
    """Stands in for a response's StreamReader, and shows the listener whatever is read from it."""

    # These only call the methods that read.
    __aiter__ = aiohttp.StreamReader.__aiter__
    iter_any = aiohttp.StreamReader.iter_any
    iter_chunked = aiohttp.StreamReader.iter_chunked
    iter_chunks = aiohttp.StreamReader.iter_chunks

    def __init__(self, inner: aiohttp.StreamReader, listener: "Listener", *, is_decompressed: bool) -> None:
        self._is_decompressed = is_decompressed
        self._has_ended = False
        self._inner = inner
        self._listener = listener

    def __getattr__(self, name: str) -> object:
        if name in ("read", "readany", "readchunk", "readexactly", "readline", "readuntil"):
            return functools.partial(self._read, name)
        return getattr(self._inner, name)

    def read_nowait(self, n: int = -1) -> bytes:
        data = self._inner.read_nowait(n)
        self._show(data)
        return data

    def set_exception(self, *args: Any) -> None:
        """How a response tells its reader that it has been closed."""
        self._listener.close()
        self._inner.set_exception(*args)

    async def _read(self, name: str, *args: object, **options: object) -> object:
        try:
            data = await getattr(self._inner, name)(*args, **options)
            self._show(data[0] if isinstance(data, tuple) else data)
            if self._listener.wants_rest and not self._has_ended:
                rest = await self._inner.read()
                self._show(rest)
                self._inner = filled_stream_reader(aiohttp, rest)
        except BaseException as error:
            self._listener.fail(error)
            raise
        return data

    def _show(self, data: bytes) -> None:
        self._listener.feed(data, is_decompressed=self._is_decompressed)
        if self._inner.at_eof():
            self._has_ended = True
            self._listener.end()
