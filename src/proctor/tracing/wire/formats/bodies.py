"""Decodes JSON bodies, leaving a prompt's messages unparsed."""

import json
import re
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Raw
from msgspec.json import Decoder, encode

T = TypeVar("T")
Object = dict[str, Any]

ANY: Decoder[Any] = Decoder()
OBJECT = Decoder(Object)
_FIELDS = Decoder(dict[str, list[Raw] | Object | str | int | float | bool | None])


def decode(data: bytes, decoder: Decoder[T]) -> T:
    """Also takes what Python's `json` takes, as the SDKs do: NaN, half a surrogate pair, a byte-order mark."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
    except (msgspec.DecodeError, UnicodeError):
        value = json.loads(data.decode("utf-8-sig", "replace"), parse_constant=lambda _: None, strict=False)
    try:
        return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from error


def split_object(body: bytes) -> Object:
    """The fields of a JSON object, with the items of its arrays left as Raw, all in one pass."""
    return decode(body, _FIELDS)


def split_request(body: bytes, key: str) -> tuple[list[bytes] | None, Object]:
    """The JSON of each item under `key` (None if there is no such key), and the other fields, decoded."""
    return split_fields(split_object(body), key)


def split_fields(fields: Object, key: str) -> tuple[list[bytes] | None, Object]:
    items = fields.pop(key, None)
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = [decode(bytes(item), ANY) for item in value]
    if items is None:
        return None, fields
    if isinstance(items, list):
        return list(map(bytes, items)), fields
    return [encode(items)], fields


def with_system(prompt: object, messages: list[bytes], key: str = "content") -> list[bytes]:
    """For formats that keep the system prompt apart from the messages."""
    if not prompt:
        return messages
    return [encode({"role": "system", key: prompt}), *messages]


def model_name(settings: Object, path: str) -> str:
    """From the body, else from the path as Azure, Google and Bedrock write it."""
    model = settings.get("model")
    if model and isinstance(model, str):
        return model
    found = re.search(r"/deployments/([^/]+)/|/(?:models|tunedModels|endpoints)/([^/]+):|/model/(.+)/", unquote(path))
    return found[found.lastindex or 0] if found else ""


def text_or_none(value: object) -> str | None:
    return value if value and isinstance(value, str) else None
