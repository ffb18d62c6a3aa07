"""A loopback server that sends exactly the replies it is given."""

import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    status: int
    body: object
    """Bytes, or data to send as JSON."""
    headers: tuple[tuple[str, str], ...] = ()
    content_type: str = "application/json"
    is_cut_off: bool = False
    """The connection closes before the first chunk."""


def events(*items):
    """Server-sent events, each named by its `type` if it has one."""
    text = ""
    for item in items:
        if "type" in item:
            text += f"event: {item['type']}\n"
        text += f"data: {json.dumps(item)}\n\n"
    return Raw(200, text.encode(), content_type="text/event-stream")


def aws_exception_frame(name, message):
    """A Bedrock stream that holds only an exception."""
    fields = {":message-type": "exception", ":exception-type": name, ":content-type": "application/json"}
    head = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps({"message": message}).encode()
    frame = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + payload
    return Raw(200, frame + struct.pack(">I", zlib.crc32(frame)), content_type="application/vnd.amazon.eventstream")


class RawServer(ThreadingHTTPServer):
    """Sends `replies` in turn, and the last one from then on."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer_with()

    def answer_with(self, *replies):
        self.replies, self.sent = replies, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        replies, sent = self.server.replies, self.server.sent
        sent.append(reply := replies[min(len(sent), len(replies) - 1)])
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        framing = ("transfer-encoding", "chunked") if reply.is_cut_off else ("content-length", len(body))
        for name, value in (*reply.headers, ("content-type", reply.content_type), framing):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if reply.is_cut_off else body)

    def log_message(self, *_):
        pass
