"""Splits a reply into its events: server-sent events, JSON lines, a JSON array, or Amazon's binary frames."""

import json
import re
import struct
from collections.abc import Iterator
from typing import TypeVar

from msgspec import DecodeError
from msgspec.json import Decoder

from .bodies import decode

T = TypeVar("T")

_BOM = b"\xef\xbb\xbf"
_FIRST_BYTE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(.?)")
_BETWEEN_ITEMS = re.compile(r"[\s,\[]*")
_PRELUDE = struct.Struct(">II4x")
_CHECKSUM_SIZE = 4
_FRAME_TYPE = re.compile(rb":(event-type|exception-type|error-code)\x07(..)", re.DOTALL)


def is_document(body: bytes) -> bool:
    """Whether it is one JSON object and not a stream. Servers mislabel both, so the content type is no guide."""
    return _first_byte(body) == b"{" and b"}\n{" not in body and b"}\r\n{" not in body


def read_events(body: bytes, content_type: str, decoder: Decoder[T]) -> list[T]:
    """Each whole event. A reply that is not a stream is one event, and one with no event is a ValueError."""
    texts = _split(body, content_type)
    try:
        events = list(map(decoder.decode, texts))
    except (DecodeError, UnicodeError):
        events = [decode(text, decoder) for text in texts[:-1]]
        if _is_whole(texts[-1]):
            events.append(decode(texts[-1], decoder))
    if not events:
        raise ValueError("the reply holds no whole JSON object")
    return events


def _first_byte(body: bytes) -> bytes:
    if body.startswith(b"{"):
        return b"{"
    found = _FIRST_BYTE.match(body)
    return found[1] if found else b""


def _is_whole(text: bytes) -> bool:
    try:
        json.loads(text.decode("utf-8-sig", "replace"), strict=False)
    except ValueError:
        return False
    return True


def _split(body: bytes, content_type: str) -> list[bytes]:
    if "amazon.eventstream" in content_type:
        return list(_frames(body))
    if is_document(body):
        return [body]
    first = _first_byte(body)
    if first == b"[":
        return list(_array_items(body))
    if first != b"{":
        return _server_sent_events(body)
    return [line for line in body.split(b"\n") if line.strip()]


def _server_sent_events(body: bytes) -> list[bytes]:
    """The data of each event that holds a JSON object. Every provider repeats the event's name in there."""
    body = body.removeprefix(_BOM)
    events: list[bytes] = []
    is_open = False
    for line in body.splitlines() if b"\r" in body else body.split(b"\n"):
        if not line:
            is_open = False
            continue
        field, _, data = line.partition(b":")
        if field != b"data":
            if field == b"error":  # From llama.cpp.
                data = b'{"error":%b}' % data
            elif line[0] in b"{} ":  # Gemini writes an error as bare JSON.
                data = line
            else:
                continue
        if is_open:
            events[-1] += b"\n" + data
        elif (data := data.lstrip())[:1] == b"{":
            events.append(data)
            is_open = True
    return events


def _array_items(body: bytes) -> Iterator[bytes]:
    # Only the standard library's decoder can stop after one value, which an array that was cut off needs.
    text = body.decode("utf-8-sig", "replace")
    decoder = json.JSONDecoder(strict=False)
    end = 0
    while gap := _BETWEEN_ITEMS.match(text, end):
        try:
            _, end = decoder.raw_decode(text, gap.end())
        except ValueError:
            return
        yield text[gap.end() : end].encode()


def _frames(body: bytes) -> Iterator[bytes]:
    """Each frame as `{its type: its payload}`, and a failure as `{"error": {its type: its payload}}`."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size = _PRELUDE.unpack_from(body, start)
        payload_start = start + _PRELUDE.size + headers_size
        end = start + size
        if end > len(body):
            return
        header = _FRAME_TYPE.search(body, start + _PRELUDE.size, payload_start)
        if header is None or payload_start > end - _CHECKSUM_SIZE:
            raise ValueError("not a frame of an event stream")
        name = body[header.end() : header.end() + int.from_bytes(header[2], "big")]
        event = b'{"%b":%b}' % (name, body[payload_start : end - _CHECKSUM_SIZE] or b"{}")
        yield event if header[1] == b"event-type" else b'{"error":%b}' % event
        start = end
