"""A response as a recording holds it."""

import binascii
import contextlib
import hashlib
import json
import re
from urllib.parse import parse_qsl

import msgspec

from ..._util import secrets
from ..._util.split_secrets import splits_a_secret
from ..replay.playback import Reply, Request
from .formats.base import WireReply, WireRequest
from .formats.streams import read_events
from .http import CHOOSES_MODEL, Canned, Outgoing

_KEPT_HEADERS = re.compile(r"content-type|location|server|x-should-retry|x-amzn-errortype|x-amzn-bedrock-.*")
# What a base URL puts before the part of a path that says what is asked, and of which model or deployment.
_BASE_PATH = re.compile(
    r".*?(?=/(?:deployments|models?|endpoints|chat|completions|responses|messages|embed|api/(?!v\d)))"
)
_NO_NAMES = ("", "tgi", "default", "local", "model", "none")
"""What clients send to a server that has one model."""
_EVENT = re.compile(rb"[^\n]*(?:\n(?:\r?\n)?|$)")
_DELTA = re.compile(r'("(?:content|text|delta|response)": ?)("[^"\\]*(?:\\.[^"\\]*)*")')
_LONG_REPLY = 1_000


def describe(outgoing: Outgoing, request: WireRequest, *, is_read: bool) -> Request:
    """Credentials are left out, since CI has others. So is the address, unless it is what chooses the model."""
    is_named = _names_model(outgoing, request, is_read)
    path = _BASE_PATH.sub("", outgoing.path, count=1) if is_named else outgoing.host + outgoing.path
    settings = {**request.settings, "path": path, "model": request.model}
    fields = (*parse_qsl(outgoing.query), *outgoing.headers)
    if routing := {name.lower(): _without_keys(str(value)) for name, value in fields if CHOOSES_MODEL.fullmatch(name)}:
        settings["routed_by"] = routing
    return Request(settings, request.messages)


def _without_keys(routing: str) -> str:
    """A gateway's configuration may hold providers' keys."""
    return hashlib.sha256(routing.encode(errors="replace")).hexdigest() if "{" in routing else routing


def _names_model(outgoing: Outgoing, request: WireRequest, is_read: bool) -> bool:
    if is_read:
        return request.model.lower() not in _NO_NAMES
    return "/model" in outgoing.path or b'"model' in (outgoing.body or b"")


def to_reply(response: Canned, read: WireReply) -> Reply | None:
    """None if it holds a secret that cannot be masked, because it is split over chunks or inside binary frames."""
    body = b"".join(response.chunks)
    headers = {name: value for name, value in response.headers.items() if _KEPT_HEADERS.fullmatch(name)}
    if "location" in headers:  # Its query may hold a signature.
        headers["location"] = headers["location"].partition("?")[0]
    reply: Reply = {"status": response.status, "headers": headers}
    if response.is_cut:
        reply["cut"] = "timeout" if response.is_timeout else "connection"
    if response.given_up_after is not None:
        reply["given_up_after"] = response.given_up_after
    if _splits_a_secret(body, headers.get("content-type", "")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return {**reply, "json": msgspec.json.decode(body)}
    if secrets.found_in(msgspec.json.encode([read.message, read.tool_calls])):
        return None
    with contextlib.suppress(ValueError):
        if "amazon.eventstream" not in headers.get("content-type", ""):
            return reply | _as_text(body.decode(), read.message and read.message["content"])
    if secrets.found_in(body.decode(errors="replace").encode()):
        return None
    return {**reply, "base64": binascii.b2a_base64(body, newline=False).decode()}


def from_reply(reply: Reply) -> Canned:
    """A stream comes back an event at a time."""
    if "json" in reply:
        chunks = [msgspec.json.encode(reply["json"])]
    elif "text" in reply:
        chunks = list(filter(None, _EVENT.findall(_text_of(reply).encode())))
    else:
        chunks = [binascii.a2b_base64(reply["base64"])]
    ending = "cut" in reply, reply.get("cut") == "timeout", reply.get("given_up_after")
    return Canned(int(reply["status"]), dict(reply["headers"]), chunks, *ending)


def cannot_be_masked(reply: Reply) -> bool:
    """For a reply from any source, once more secrets are known than when it was recorded."""
    if "status" not in reply:
        return splits_a_secret(reply.get("chunks"))
    response = from_reply(reply)
    return _splits_a_secret(b"".join(response.chunks), response.headers.get("content-type", ""))


def _splits_a_secret(body: bytes, content_type: str) -> bool:
    """In any field, and in any format: a model's thinking, for one, is not in the reply as it is read."""
    try:
        events = read_events(body, content_type, msgspec.json.Decoder())
        return splits_a_secret(list(map(_unwrapped, events)))
    except (ValueError, RecursionError, msgspec.DecodeError):  # It has no events, so its text is whole.
        return False


def _unwrapped(event: object) -> object:
    """Bedrock passes a model's own events on in Base64."""
    match event:
        case {"chunk": {"bytes": str(encoded)}}:
            return msgspec.json.decode(binascii.a2b_base64(encoded))
    return event


def _as_text(stream: str, said: object) -> Reply:
    """A long reply comes back in the next prompt. Kept whole, with only lengths in the events, it is stored once."""
    if not isinstance(said, str) or len(said) < _LONG_REPLY or "\0" in stream:
        return {"text": stream}
    position = 0

    def leave_out(delta: re.Match[str]) -> str:
        nonlocal position
        piece = json.loads(delta[2], strict=False)
        if not said.startswith(piece, position):
            return delta[0]
        position += len(piece)
        return f"{delta[1]}\0{len(piece)}\0"

    return {"text": _DELTA.sub(leave_out, stream), "said": said}


def _text_of(reply: Reply) -> str:
    parts: list[str] = reply["text"].split("\0") if "said" in reply else [reply["text"]]
    position = 0
    for index in range(1, len(parts), 2):
        start, position = position, position + int(parts[index])
        parts[index] = json.dumps(reply["said"][start:position])
    return "".join(parts)
