"""Turns users' values, whatever they are, into data that can be compared, stored and shown."""

import copy
import dataclasses
import datetime
import enum
import math
import re
from collections.abc import Callable, Mapping, Set
from typing import Any

import msgspec

from . import secrets
from .classes import is_record_class

CUT_MARK = "more characters cut]"
MAX_DEPTH = 100
_MAX_REVISITS = 200_000
_CUT = re.compile(rf"… \[([0-9][0-9,]*) {re.escape(CUT_MARK)}\Z")
_ONLY_TEXT = frozenset([str])
_encode = msgspec.json.Encoder().encode


def plain(value: object) -> Any:
    """A copy of `value` made of JSON's types. Never raises: what has no such form becomes text."""
    if type(value) is str or value is None:
        return value
    if type(value) is dict:  # Most arguments of tools, and many answers, are flat.
        items = value.copy()
        if _ONLY_TEXT.issuperset(map(type, items)) and all(map(_is_scalar, items.values())):
            return items
    return _Walk().visit(value)


def _is_scalar(value: object) -> bool:
    kind = type(value)
    return kind is str or kind is bool or value is None or (type(value) is int and -(2**63) < value < 2**63)


def is_plain(value: object) -> bool:
    """Whether `plain` loses nothing of `value`."""
    if isinstance(value, dict):
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (str, bool, int, re.Pattern)


class _Walk:
    def __init__(self) -> None:
        self._path: set[int] = set()
        self._seen: dict[int, object] = {}
        self._revisits = 0

    def visit(self, value: object) -> object:
        if type(value) is str or _is_scalar(value):
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(float(value))
        if (key := id(value)) in self._path:
            return "<cycle>"
        if len(self._path) >= MAX_DEPTH:
            return "<nested too deeply>"
        if key in self._seen:  # A few objects that all point at each other have more paths than can be written out.
            self._revisits += 1
            if self._revisits > _MAX_REVISITS:
                return "<repeated too often>"
        self._seen[key] = value
        self._path.add(key)
        try:
            return self._convert(value)
        except Exception:
            return f"<unreadable {type(value).__name__}>"
        finally:
            self._path.remove(key)

    def _convert(self, value: object) -> object:
        if isinstance(value, (dict, Mapping)):
            return {key if type(key) is str else as_text(key): self.visit(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.visit(item) for item in value]
        if isinstance(value, Set):
            return sorted(map(self.visit, value), key=repr)
        if isinstance(value, enum.Enum):
            return self.visit(value.value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int):
            return int(value) if value.bit_length() < 14_000 else hex(value)  # Python will not print longer ones
        if isinstance(value, bytes | bytearray):
            return value.decode(errors="backslashreplace")
        if isinstance(value, re.Pattern):
            return self.visit(_pattern_text(value))
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        return str(value) if isinstance(value, type) else self.visit(_contents(value))


def _contents(value: Any) -> Any:
    if hasattr(type(value), "model_fields"):  # pydantic, LangChain's messages included
        return value.root if getattr(value, "__pydantic_root_model__", False) else _fields(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return {name: item for name, item in msgspec.structs.asdict(value).items() if item is not msgspec.UNSET}
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy, or else anything


def _fields(model: Any) -> dict[str, Any]:
    fields = dict(model)
    if "response_metadata" in fields and str(fields.get("id")).startswith("lc_"):
        del fields["id"]  # LangChain makes one up for every message, so no two cases would ever be the same.
    return fields


def _pattern_text(pattern: re.Pattern[str]) -> str:
    """A compiled pattern as text that means the same, with its flags inline."""
    letters = "".join(letter for letter in "aimsx" if pattern.flags & getattr(re, letter.upper()))
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern


def structured_type(value: object) -> str | None:
    """`module:name` for an instance of a pydantic model or a dataclass, which can be rebuilt from its plain form."""
    kind = type(value)
    return f"{kind.__module__}:{kind.__qualname__}" if is_record_class(kind) else None


def scrub(data: object) -> Any:
    """Plain `data` with secrets masked and lone surrogates spelled out, so that it can be written anywhere."""
    if isinstance(data, str):
        text = secrets.mask(data)
        return text if type(text) is str and text.isascii() else text.encode(errors="backslashreplace").decode()
    if isinstance(data, dict):
        return {scrub(key): scrub(item) for key, item in data.items()}
    if isinstance(data, list | tuple | set | frozenset):
        return [scrub(item) for item in data]
    if isinstance(data, msgspec.Struct):  # Field by field, since their names are ours and must stay.
        fields = ((name, getattr(data, name)) for name in data.__struct_fields__)
        changed = {name: clean for name, value in fields if (clean := scrub(value)) != value and value != ()}
        return msgspec.structs.replace(data, **changed)
    if hasattr(type(data), "__dataclass_fields__"):
        return _scrub_fields(data)
    return data


def _scrub_fields(record: Any) -> object:
    clean = copy.copy(record)
    for field in dataclasses.fields(record):
        object.__setattr__(clean, field.name, scrub(getattr(record, field.name)))  # It may be frozen.
    return clean


def map_texts(data: object, change: Callable[[str, str], str], key: str = "") -> object:
    """A copy of plain data or of a record. `change` gets each text, and its key if it stands in a dict."""
    if isinstance(data, str):
        return change(data, key)
    if isinstance(data, dict):
        return {name: map_texts(item, change, str(name)) for name, item in data.items()}
    if type(data) in (list, tuple) and isinstance(data, list | tuple):
        return type(data)(map_texts(item, change) for item in data)
    if isinstance(data, msgspec.Struct):
        fields = {name: map_texts(getattr(data, name), change) for name in data.__struct_fields__}
        return msgspec.structs.replace(data, **fields)
    return data


def to_json(record: object) -> bytes:
    """Scrubbed JSON for plain data, or for one of our records that holds plain data."""
    try:
        json = _encode(record)
        if not secrets.found_in(json):
            return json
    except UnicodeEncodeError:
        pass
    return _encode(scrub(record))


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    data = plain(value)
    if isinstance(data, str):
        return data
    import json

    return json.dumps(data, ensure_ascii=False)


def shorten(text: str, limit: int) -> str:
    """Scrubbed before it is cut, so that the first half of a secret cannot slip through."""
    text = str(scrub(text))
    if len(text) <= limit:
        return text
    kept, missing = split_cut(text)  # It may have been cut before, such as when it was stored.
    return f"{kept[:limit]}… [{len(kept[limit:]) + missing:,} {CUT_MARK}"


def split_cut(text: str) -> tuple[str, int]:
    """What `shorten` kept of a text, and how many characters it cut."""
    mark = _CUT.search(text, len(text) - 50)
    return (text[: mark.start()], int(mark[1].replace(",", ""))) if mark else (text, 0)


def show(value: object, limit: int = 200) -> str:
    """A value as it is quoted in a reason."""
    return shorten(repr(scrub(plain(value))), limit)


def describe_error(error: BaseException) -> str:
    message = plain(error)
    return shorten(f"{type(error).__name__}: {message}" if message else type(error).__name__, 2000)


def show_call(name: str, args: Mapping[str, object] | None, limit: int = 80) -> str:
    """`get_order(order_id=881)`, or the bare name when any arguments will do. `limit` is for each value."""
    if args is None:
        return shorten(name, 100)
    listed = ", ".join(f"{key}={show(value, limit)}" for key, value in args.items())
    return shorten(f"{name}({listed})", 3 * limit + 60)
