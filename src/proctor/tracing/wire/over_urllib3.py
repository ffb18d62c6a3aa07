"""The hook in urllib3, which carries requests and boto3."""

import functools
import io
from collections.abc import Callable, Iterator, Mapping
from http.client import responses
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..patching import is_watching
from .http import RECORDED_FAILURE, Canned, Outgoing
from .private import replace_urllib3_source
from .requests import intercept, sending
from .streams import watched

if TYPE_CHECKING:
    from .round_trip import Listener


def install(urllib3: Any) -> None:
    urlopen = urllib3.HTTPConnectionPool.urlopen

    @functools.wraps(urlopen)
    def send(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **options: Any
    ) -> Any:
        if not is_watching():
            return urlopen(pool, method, url, body, headers, *args, **options)
        outgoing = _describe(pool, method, url, body, headers or pool.headers)
        listener = intercept(outgoing)
        with sending(outgoing, listener):
            if listener and listener.canned:
                response = _canned(urllib3, listener.canned, options)
            else:
                response = urlopen(pool, method, url, body, headers, *args, **options)
        if listener:
            _watch(response, listener, is_read=options.get("preload_content", True))
        return response

    urllib3.HTTPConnectionPool.urlopen = send


def _describe(pool: Any, method: str, url: str, body: object, headers: Mapping[Any, Any]) -> Outgoing:
    parts = urlsplit(url)  # Through a proxy it is the whole address.
    host = parts.netloc or (pool.host if pool.port in (None, 80, 443) else f"{pool.host}:{pool.port}")
    content = body.encode(errors="replace") if isinstance(body, str) else body or b""
    pairs = [(_text(name), _text(value)) for name, value in headers.items()]
    return Outgoing(method.upper(), host, parts.path, parts.query, pairs, content if type(content) is bytes else None)


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _canned(urllib3: Any, canned: Canned, options: Mapping[str, object]) -> object:
    if not canned.status or canned.is_cut:
        if canned.is_timeout:
            raise urllib3.exceptions.ReadTimeoutError(None, None, RECORDED_FAILURE)
        raise urllib3.exceptions.ProtocolError(RECORDED_FAILURE)
    reading = {name: options[name] for name in ("preload_content", "decode_content") if name in options}
    body = io.BytesIO(b"".join(canned.chunks))
    return urllib3.HTTPResponse(body, canned.headers, canned.status, reason=responses.get(canned.status), **reading)


def _watch(response: Any, listener: "Listener", *, is_read: bool) -> None:
    listener.begin(response.status, response.headers)
    if is_read:
        listener.feed(response.data or b"", is_decompressed=response.decode_content)
        listener.end()
        return
    # Every other way to read a response goes through these.
    reader = _Reader(response, listener)
    for name in ("read", "read1"):
        if hasattr(response, name):
            setattr(response, name, functools.partial(reader.read, getattr(response, name)))
    response.read_chunked = functools.partial(reader.read_chunked, response.read_chunked)
    response.close = functools.partial(reader.close, response.close)


class _Reader:
    _rest: io.BytesIO | None = None
    """What was read ahead, so that the listener could see the whole reply before the agent got a request for a tool."""

    def __init__(self, response: Any, listener: "Listener") -> None:
        self._response = response
        self._listener = listener
        self._read_all = response.read

    def read(
        self, read: Callable[..., bytes], amt: int | None = None, decode_content: bool | None = None, **options: object
    ) -> bytes:
        if self._rest is not None:
            return self._read_rest(self._rest, amt)
        data = self._read_and_show(read, amt, decode_content, **options)
        if self._listener.wants_rest and (rest := self._read_and_show(self._read_all, None, decode_content)):
            self._rest = io.BytesIO(rest)
            replace_urllib3_source(self._response, self._rest)
        return data

    def _read_rest(self, rest: io.BytesIO, amt: int | None) -> bytes:
        data = b"" if rest.closed else rest.read(amt)
        if amt != 0 and not data:
            rest.close()
        return data

    def _read_and_show(
        self, read: Callable[..., bytes], amt: int | None, decode_content: bool | None, **options: object
    ) -> bytes:
        response = self._response
        try:
            data = read(amt, decode_content, **options)
        except BaseException as error:
            self._listener.fail(error)
            raise
        is_decoded = response.decode_content if decode_content is None else decode_content
        self._listener.feed(data or b"", is_decompressed=is_decoded)
        # A decoder may still hold some of a body that has all arrived.
        may_hold_more = is_decoded and "content-encoding" in response.headers and len(data or b"") == amt
        if response.isclosed() and not may_hold_more:
            self._listener.end()
        return data

    def read_chunked(
        self, read_chunked: Callable[..., Iterator[bytes]], amt: int | None = None, decode_content: bool | None = None
    ) -> Iterator[bytes]:
        return watched(read_chunked(amt, decode_content), self._listener, is_decompressed=bool(decode_content))

    def close(self, close: Callable[[], None]) -> None:
        self._listener.close()
        close()
