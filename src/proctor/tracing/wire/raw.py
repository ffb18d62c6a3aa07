"""A request as it is written to a socket."""

import re

from .http import Outgoing

_HEAD = re.compile(rb"([A-Z]{3,7}) (\S+) HTTP/1\.[01]\r\n(?i:(?:.+\n)*?host: *(\S+))?")
_MODEL_SERVICE = re.compile(
    r"GenerateContent|Predict|Embed|[./]Chat/|GetCompletion|A2AService/Send|/realtime|/responses"
)


def read_raw_request(data: bytes) -> Outgoing | None:
    """`data` is its start, with as much of the body as there is."""
    head = _HEAD.match(data[:2048])
    if head is None:
        return None
    method, url, host = (part.decode("latin-1") for part in head.groups(b"a server"))
    body = re.sub(rb"^[0-9a-fA-F]+\r\n", b"", data.partition(b"\r\n\r\n")[2])  # The size of a chunk.
    return unread_request(method, host, url, body)


def unread_request(method: str, host: str, url: str, body: bytes | None) -> Outgoing:
    path, _, query = re.sub(r"^\w+://[^/]*", "", url).partition("?")  # Through a proxy it is the whole address.
    return Outgoing(method, host, path, query, (), body)


def is_model_request(outgoing: Outgoing) -> bool:
    from .formats import is_model_path, looks_like_model_call

    path = outgoing.path
    return outgoing.method == "POST" and (is_model_path(path) or looks_like_model_call(path, outgoing.body or b""))


def is_model_service(name: str) -> bool:
    """For the path of a WebSocket, or a gRPC method."""
    return bool(_MODEL_SERVICE.search(name))
