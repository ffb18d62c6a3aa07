"""Reaches a served agent by its URL."""

import math
from collections.abc import Mapping
from time import perf_counter
from typing import TYPE_CHECKING, Protocol

from ..._util.errors import ProctorError

if TYPE_CHECKING:
    import httpx

_CONNECT_SECONDS = 10.0
_QUIET_STREAM_SECONDS = 300.0
_GRACE_SECONDS = 0.005
"""So that the attempt times out before its request does."""


class Reply(Protocol):
    """An httpx response, from whichever package the client uses."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def content(self) -> bytes: ...
    @property
    def text(self) -> str: ...
    @property
    def is_success(self) -> bool: ...
    @property
    def is_redirect(self) -> bool: ...


class UrlClient:
    """Talks to that one address: through no proxy, and following no redirect."""

    def __init__(self, url: str) -> None:
        import httpx

        try:
            parts = httpx.URL(url)
            is_valid = parts.scheme in ("http", "https") and parts.host and (parts.port or 0) < 2**16
        except (httpx.InvalidURL, UnicodeError):
            is_valid = False
        if not is_valid:
            raise ProctorError("The agent's URL is not valid. Write it like http://127.0.0.1:8080.")
        path = parts.path.rstrip("/").removesuffix("/responses")
        base = parts.copy_with(userinfo=b"", path=path, query=None, fragment=None)
        self.name = str(base)
        self._client = httpx.Client(
            base_url=base,
            params=parts.params,
            auth=(parts.username, parts.password) if parts.userinfo else None,
            trust_env=False,
            verify=httpx.create_ssl_context(),
            # A kept connection that the server has just closed fails a request which is not safe to send again.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def with_headers(self, headers: dict[str, str]) -> "httpx.Client":
        """Give the client over to a library that makes its own requests."""
        import httpx

        self._client.headers.update(headers)
        self._client.timeout = httpx.Timeout(_CONNECT_SECONDS, read=_QUIET_STREAM_SECONDS)
        return self._client

    def send(self, method: str, path: str, content: bytes | None, headers: dict[str, str], deadline: float) -> Reply:
        import httpx

        seconds = None if deadline == math.inf else max(0.0, deadline - perf_counter()) + _GRACE_SECONDS
        timeout = httpx.Timeout(seconds, connect=_CONNECT_SECONDS)
        try:
            return self._client.request(method, path, content=content, headers=headers, timeout=timeout)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(f"Cannot reach {self.name}: {error}. Start the agent, or correct the URL.") from None


class Unreachable(ConnectionError):
    """No request was delivered."""
