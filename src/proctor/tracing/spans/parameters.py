"""A model call's invocation parameters, tool schemas included, without credentials."""

import functools
import re
from collections.abc import Mapping

import msgspec

from ..._util.values import plain, to_json
from ...model.shared_values import ValueTable

_CREDENTIAL = re.compile(
    r"(?:api.?key|[_-]key|secret|password|credentials?|auth|authorization|headers?|cookies?|(?:^|[_-])token|_query)$",
    re.IGNORECASE,
)
_SCHEMAS = ("parameters", "input_schema", "schema", "properties")
"""A tool may well have an argument that is called `password`."""
_URL = re.compile(r"(https?://)(?:[^/\s@]*@)?([^\s?]*)(?:\?\S*)?")


def pack_parameters(parameters: Mapping[str, object], table: ValueTable) -> object:
    """A reference to them in the table, where all calls with equal parameters share one entry."""
    json = encode_parameters(parameters)
    return table.add(decode_parameters(json), json)


def encode_parameters(parameters: Mapping[str, object]) -> bytes:
    """Walking the schemas in Python would take longer than the rest of tracing a call."""
    try:
        return msgspec.json.encode(parameters, enc_hook=plain)
    except (TypeError, ValueError, RecursionError):
        return to_json(plain(parameters))


@functools.lru_cache(maxsize=64)
def decode_parameters(json: bytes) -> object:
    return _without_credentials(msgspec.json.decode(json))


def _without_credentials(data: object) -> object:
    if isinstance(data, list):
        return [_without_credentials(item) for item in data]
    if isinstance(data, dict):
        return {
            key: item if key in _SCHEMAS else _without_credentials(item)
            for key, item in data.items()
            if not _CREDENTIAL.search(key)
        }
    if isinstance(data, str) and (url := _URL.fullmatch(data)):
        return url[1] + url[2]
    return data
