"""Tells a request to a model from any other."""

import hashlib
import re

from ...model.trace import Message
from .formats import format_for, looks_like_model_call
from .formats.base import WireFormat, WireReply, WireRequest
from .http import Outgoing

_CALLS_NO_TOOLS = re.compile(
    r"rerank|/images/|/audio/|embed|feature-extraction|sentence-similarity|/ocr", re.IGNORECASE
)


class UnreadFormat(WireFormat):
    """A model's API that we have no reader for. Its calls are replayed, and their tokens and tools are unknown."""

    def _read_request(self, path: str, body: bytes) -> WireRequest:
        return WireRequest(path.rpartition("/")[2], [b'"%s"' % hashlib.sha256(body).hexdigest().encode()], {})

    def _read_message(self, message: bytes) -> list[Message]:
        return []

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        return WireReply()


UNREAD = UnreadFormat()
FREE = UnreadFormat()
"""For a provider's free services."""


def recognise(outgoing: Outgoing) -> tuple[WireFormat, WireRequest] | None:
    if outgoing.method != "POST":
        return None
    path, body = outgoing.path, outgoing.body or b""
    wire_format = format_for(path)
    if wire_format:
        try:
            return wire_format, wire_format.read_request(path, body)
        except (ValueError, RecursionError):
            pass
    is_opaque = outgoing.body is None or body.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd"))  # gzip and zstd
    if (wire_format and is_opaque) or looks_like_model_call(path, body):
        return UNREAD, UNREAD.read_request(path, body)
    return None


def may_call_tools(path: str) -> bool:
    return not _CALLS_NO_TOOLS.search(path)
