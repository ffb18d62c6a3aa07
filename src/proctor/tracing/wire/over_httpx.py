"""The hook in httpx. It serves httpx2 too, which has the same names and unrelated classes."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from ..patching import is_watching
from .http import RECORDED_FAILURE, Canned, Outgoing, header_matters
from .private import wrap_httpx_transports
from .requests import intercept, sending
from .streams import awatched, watched

if TYPE_CHECKING:
    from .round_trip import Listener


def install(httpx: Any) -> None:
    class Stream(_Stream, httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        pass

    def wrap(transport: object) -> object:
        return _Transport(httpx, Stream, transport) if is_watching() else transport

    wrap_httpx_transports(httpx, wrap)


class _Transport:
    """Stands before a client's own transport for one request."""

    def __init__(self, httpx: Any, stream_class: type["_Stream"], inner: Any) -> None:
        self._httpx = httpx
        self._stream_class = stream_class
        self._inner = inner

    def __getattr__(self, name: str) -> object:
        return getattr(self._inner, name)

    def handle_request(self, request: Any) -> object:
        outgoing = self._describe(request)
        listener = intercept(outgoing)
        with sending(outgoing, listener):
            response = self._canned(listener) or self._inner.handle_request(request)
        return self._watch(response, listener) if listener else response

    async def handle_async_request(self, request: Any) -> object:
        outgoing = self._describe(request)
        listener = intercept(outgoing)
        with sending(outgoing, listener):
            if listener and listener.canned and not listener.canned.status:
                await listener.canned.await_cancellation()
            response = self._canned(listener) or await self._inner.handle_async_request(request)
        return self._watch(response, listener) if listener else response

    def _describe(self, request: Any) -> Outgoing:
        url = request.url
        try:
            body = request.content
        except self._httpx.RequestNotRead:
            # After a redirect, a request has only the stream of the one before it.
            body = request.read() if isinstance(request.stream, self._httpx.ByteStream) else None
        path, _, query = url.raw_path.decode().partition("?")
        headers = [
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in request.headers.raw
            if header_matters(name)
        ]
        return Outgoing(request.method, url.netloc.decode(), path, query, headers, body)

    def _canned(self, listener: "Listener | None") -> Any:
        if listener is None or (canned := listener.canned) is None:
            return None
        kind = self._httpx.ReadTimeout if canned.is_timeout else self._httpx.ReadError
        error = kind(RECORDED_FAILURE)
        if not canned.status:
            raise error
        return self._httpx.Response(canned.status, headers=canned.headers, stream=_CannedStream(canned, error))

    def _watch(self, response: Any, listener: "Listener") -> object:
        listener.begin(response.status_code, response.headers)
        if response.is_closed:  # A mock transport's response, which has been read already.
            listener.feed(response.content, is_decompressed=True)
            listener.end()
        else:
            response.stream = self._stream_class(response.stream, listener)
        return response


class _CannedStream:
    def __init__(self, canned: Canned, error: Exception) -> None:
        self._canned = canned
        self._error = error

    def __iter__(self) -> Iterator[bytes]:
        yield from self._canned.chunks
        if self._canned.is_cut:
            raise self._error

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._canned.chunks:
            yield chunk
        if self._canned.is_cut:
            await self._canned.await_cancellation()
            raise self._error

    def close(self) -> None:
        pass

    async def aclose(self) -> None:
        pass


class _Stream:
    """Shows the listener each chunk as it is read. Iterated again, as openai does after the last event, it goes on."""

    def __init__(self, inner: Any, listener: "Listener") -> None:
        self._inner = inner
        self._listener = listener
        self._chunks: Any = None

    def __iter__(self) -> Iterator[bytes]:
        self._chunks = self._chunks or watched(self._inner, self._listener)
        # Not `yield from`, which would close the chunks together with this iteration.
        for chunk in self._chunks:  # noqa: UP028
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._chunks = self._chunks or awatched(self._inner, self._listener)
        async for chunk in self._chunks:
            yield chunk

    def close(self) -> None:
        self._listener.close()
        self._inner.close()

    async def aclose(self) -> None:
        self._listener.close()
        if self._chunks:
            await self._chunks.aclose()
        await self._inner.aclose()
