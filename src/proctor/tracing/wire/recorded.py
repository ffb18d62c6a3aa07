"""A response as a recording holds it."""

import binascii
import contextlib
import re

import msgspec

from ..._util import secrets
from ..replay import Reply, Request
from .formats.base import WireReply, WireRequest
from .http import Canned, Outgoing

_KEPT_HEADERS = re.compile(r"content-type|x-should-retry|x-amzn-errortype|x-amzn-bedrock-.*")
# What a base URL puts before the part of a path that says what is asked, and of which model or deployment.
_BASE_PATH = re.compile(
    r".*?(?=/(?:deployments|models?|endpoints|chat|completions|responses|messages|embed|api/(?!v\d)))"
)
_EVENT = re.compile(rb"[^\n]*(?:\n(?:\r?\n)?|$)")


def describe(outgoing: Outgoing, request: WireRequest) -> Request:
    """Addresses and credentials are left out, since CI has others."""
    settings = {**request.settings, "path": _BASE_PATH.sub("", outgoing.path, count=1), "model": request.model}
    return Request(settings, request.messages)


def to_reply(response: Canned, read: WireReply) -> Reply | None:
    """None if it holds a secret that cannot be masked, because it is split over chunks or inside binary frames."""
    body = b"".join(response.chunks)
    headers = {name: value for name, value in response.headers.items() if _KEPT_HEADERS.fullmatch(name)}
    reply: Reply = {"status": response.status, "headers": headers}
    if response.is_cut:
        reply["cut"] = "timeout" if response.is_timeout else "connection"
    with contextlib.suppress(ValueError, RecursionError):
        return {**reply, "json": msgspec.json.decode(body)}
    if secrets.found_in(msgspec.json.encode([read.message, read.tool_calls])):
        return None
    with contextlib.suppress(UnicodeDecodeError):
        if "amazon.eventstream" not in headers.get("content-type", ""):
            return {**reply, "text": body.decode()}
    if secrets.found_in(body.decode(errors="replace").encode()):
        return None
    return {**reply, "base64": binascii.b2a_base64(body, newline=False).decode()}


def from_reply(reply: Reply) -> Canned:
    """A stream comes back an event at a time."""
    if "json" in reply:
        chunks = [msgspec.json.encode(reply["json"])]
    elif "text" in reply:
        chunks = list(filter(None, _EVENT.findall(reply["text"].encode())))
    else:
        chunks = [binascii.a2b_base64(reply["base64"])]
    return Canned(int(reply["status"]), dict(reply["headers"]), chunks, "cut" in reply, reply.get("cut") == "timeout")
