"""Keeps other sites out. A page of any site can make the browser send requests to a port on loopback."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

FIXED_POLICY = "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""With any port, since one that was forwarded may have another number."""
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; {FIXED_POLICY}",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class OwnSiteOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = _why_refused(scope["method"], Headers(scope=scope))
        app = PlainTextResponse(refusal, 403) if refusal else self._app
        await app(scope, receive, send_with_headers)


def _why_refused(method: str, headers: Headers) -> str | None:
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):  # A site can make its own name lead here.
        return "The viewer answers only as 127.0.0.1 or localhost."
    is_own_origin = headers.get("origin", f"http://{host}") == f"http://{host}"
    is_own_site = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    is_followed_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    if not (is_own_origin and (is_own_site or is_followed_link)):
        return "The viewer takes no request from another site."
    return None
