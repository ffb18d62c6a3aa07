"""HTTP requests and responses, whichever library carries them."""

import functools
import re
import zlib
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ..._util.classes import class_names
from ..._util.request_keys import holds_a_key

CHOOSES_MODEL = re.compile(
    r"(?:.*[-_])?(?:model|deployment|provider)(?:[-_]?(?:id|name))?|x-portkey-config", re.IGNORECASE
)
"""The headers and query parameters by which a gateway picks a model."""
RECORDED_FAILURE = "The connection failed when this request was recorded."
_NEVER_SENT = {
    "ConnectError",
    "ConnectTimeout",
    "PoolTimeout",
    "ProxyError",
    "UnsupportedProtocol",
    "ClientConnectorError",
    "ConnectionTimeoutError",
    "ConnectTimeoutError",
}
"""In httpx, aiohttp and urllib3. After any other error, the provider may have charged anything."""


class Outgoing(Struct, frozen=True):
    method: str
    host: str
    path: str
    query: str
    headers: Iterable[tuple[str, str]]
    """At least those that matter."""
    body: bytes | None
    """None if it is a stream, which cannot be read without using it up."""


class Canned(NamedTuple):
    """A response that comes from us, and not from the server."""

    status: int
    """0 if no response came."""
    headers: dict[str, str]
    chunks: list[bytes]
    is_cut: bool = False
    """The connection fails after the chunks."""
    is_timeout: bool = False
    """It fails by timing out."""
    given_up_after: float | None = None
    """The seconds after which the agent cancelled it."""

    async def await_cancellation(self) -> None:
        """Give the agent the time to cancel it again. If it does not, the request times out."""
        if self.given_up_after is not None:
            import asyncio

            await asyncio.sleep(self.given_up_after * 2 + 1)


@functools.lru_cache(maxsize=512)
def header_matters(name: bytes) -> bool:
    """Whether a request's header of this name holds a key or chooses the model. An SDK sends a dozen others."""
    text = name.decode("latin-1")
    return holds_a_key(text) or bool(CHOOSES_MODEL.fullmatch(text))


def was_never_sent(error: BaseException | None) -> bool:
    cause = getattr(error, "reason", None)  # urllib3 wraps the error of its last try.
    return not _NEVER_SENT.isdisjoint(class_names(error) | class_names(cause))


def json_or(body: bytes | str, default: object) -> object:
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return default


def decompressor(encoding: str) -> Callable[[bytes], bytes]:
    """Takes a body chunk by chunk, so that it also reads a stream that never ends."""
    decompress: Callable[[bytes], bytes]
    if encoding == "zstd":
        import zstandard

        decompress = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    elif encoding == "br":  # A client only asks for it if it has one of these.
        decompress = import_module("brotli" if find_spec("brotli") else "brotlicffi").Decompressor().process
    else:
        decompress = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress
    return decompress
