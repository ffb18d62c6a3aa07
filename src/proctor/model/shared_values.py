"""The values that a trace keeps beside its calls, each stored once.

A graph's state repeats at every node, and tool schemas at every model call. So each large part of a value goes into a
table, and a reference takes its place. The marks are keys of a dict, shown here without their prefix:

    {"ref": 3}                      entry 3 of the table
    {"joined": [[...], [...]]}      a long list in parts, so that a list that grows shares its beginning
    {"text": [7, 0]}                the content of message 0 of the model call with id 7, or of its reply for -1
    {"cut": ...}                    a text that was shortened when it was stored
    {"class": "module:name", ...}   the fields of a message, another pydantic model or a dataclass
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._util.errors import ProctorError
from .._util.values import MAX_DEPTH, as_text, plain, structured_type

_PREFIX = "$proctor:"
_ESCAPE = "$proctor:own:"
REF, JOINED, TEXT, CUT, CLASS = (_PREFIX + name for name in ("ref", "joined", "text", "cut", "class"))
_SMALL = 60
"""A value of fewer characters is cheaper to repeat than to refer to."""
_PART = 8

Rebuild = Callable[[str, dict[str, Any]], object]
"""Makes an object from its class's name and its fields."""


class TextWasCut(ProctorError):
    def __init__(self) -> None:
        super().__init__("it reads an output whose text was cut when the run was stored. Run the agent again.")


class ValueTable:
    def __init__(self) -> None:
        self.entries: list[object] = []
        self._references: dict[object, object] = {}
        self._messages: dict[int, tuple[object, dict[str, object], object]] = {}

    def pack(self, value: object) -> object:
        """A copy of `value` as plain data, with references for its large parts. Never raises."""
        try:
            return self._pack(value, {}, 0)
        except Exception:  # Such as a dict that another thread is changing.
            return f"<unreadable {type(value).__name__}>"

    def add(self, data: object, key: object) -> object:
        """A reference to plain `data`, which is not looked into. Equal keys share one entry."""
        if key not in self._references:
            self._references[key] = {REF: len(self.entries)}
            self.entries.append(data)
        return self._references[key]

    def _pack(self, value: object, seen: dict[int, tuple[object, object]], depth: int) -> object:
        if type(value) is str:
            return value if len(value) < _SMALL else self.add(value, (value,))
        if value is None or type(value) is bool:
            return value
        if not (isinstance(value, list | tuple | dict) or _has_fields(value)):
            data = plain(value)
            return self._pack(data, seen, depth) if isinstance(data, str | list | dict) else data
        if depth >= MAX_DEPTH:
            return "<nested too deeply>"
        if id(value) not in seen:
            seen[id(value)] = value, "<cycle>"  # The value is held, so that nothing else can get its id.
            seen[id(value)] = value, self._pack_container(value, seen, depth + 1)
        return seen[id(value)][1]

    def _pack_container(self, value: object, seen: dict[int, tuple[object, object]], depth: int) -> object:
        if isinstance(value, list | tuple):
            return self._share(self._in_parts([self._pack(item, seen, depth) for item in value]))
        if isinstance(value, dict):
            return self._share({_key(key): self._pack(item, seen, depth) for key, item in value.items()})
        fields = _fields(value)
        is_message = "response_metadata" in fields and "content" in fields
        if is_message:
            if fields.get("type") != "remove":
                fields["id"] = None  # A graph makes one up after the node has returned, and anew in each run.
            known = self._messages.get(id(value))
            if known and _are_same_objects(known[1], fields):
                return known[2]
        data = {_key(name): self._pack(item, seen, depth) for name, item in fields.items()}
        packed = self._share({CLASS: structured_type(value), **data})
        if is_message:
            self._messages[id(value)] = value, fields, packed
        return packed

    def _in_parts(self, items: list[object]) -> object:
        if len(items) <= _PART:
            return items
        parts = [self._share(items[start : start + _PART]) for start in range(0, len(items), _PART)]
        return {JOINED: self._in_parts(parts)}

    def _share(self, packed: object) -> object:
        text = repr(packed)
        return packed if len(text) < _SMALL else self.add(packed, text)


def unpack(
    packed: object, entries: Sequence[object], text: Callable[[int, int], object], rebuild: Rebuild | None
) -> Any:
    """A new copy of the value that was packed: plain data, or with `rebuild` the very value, or else TextWasCut."""

    def visit(value: object) -> Any:
        if isinstance(value, list):
            return [visit(item) for item in value]
        if not isinstance(value, dict):
            return value
        if REF in value:
            return visit(entries[value[REF]])
        if JOINED in value:
            return [item for part in visit(value[JOINED]) for item in part]
        if TEXT in value:
            return text(*value[TEXT])
        if CUT in value:
            if rebuild:
                raise TextWasCut
            return visit(value[CUT])
        fields = {key.removeprefix(_ESCAPE): visit(item) for key, item in value.items() if key != CLASS}
        if rebuild and CLASS in value:
            return rebuild(value[CLASS], fields)
        return fields

    return visit(packed)


def holds_objects(output: object) -> bool:
    """Whether it is a state with messages or other objects in it, which its plain form would lose."""
    if not isinstance(output, dict):
        return False
    for value in output.values():
        if type(value) is list and value:
            value = value[-1]
        if type(value) is not str and _has_fields(value):
            return True
    return False


def _has_fields(value: object) -> bool:
    return _is_record_class(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _is_record_class(kind: type) -> bool:
    is_model = hasattr(kind, "model_fields") and not getattr(kind, "__pydantic_root_model__", False)
    return is_model or dataclasses.is_dataclass(kind)


def _fields(value: Any) -> dict[str, object]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {**vars(value), **(getattr(value, "__pydantic_extra__", None) or {})}


def _are_same_objects(one: Mapping[str, object], other: Mapping[str, object]) -> bool:
    return one.keys() == other.keys() and all(value is other[name] for name, value in one.items())


def _key(key: object) -> str:
    """An agent's own key must not pass for a mark, least of all for one that names a class to import."""
    text = key if type(key) is str else as_text(key)
    return _ESCAPE + text if text.startswith(_PREFIX) else text
