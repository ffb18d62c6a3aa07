"""The values that a trace keeps beside its calls, each stored once.

A graph's state repeats at every node, and tool schemas at every model call. So each large part of a value goes into a
table, and a reference takes its place. The marks are keys of a dict, shown here without their prefix:

    {"ref": 3}                      entry 3 of the table
    {"joined": [[...], [...]]}      a long list in parts, so that a list that grows shares its beginning
    {"text": [7, 0]}                the content of message 0 of the model call with id 7, or of its reply for -1
    {"cut": ...}                    a text that was shortened when it was stored, or a note on what was too large
    {"class": "module:name", ...}   the fields of a message, another pydantic model or a dataclass
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .._util.errors import ProctorError
from .._util.values import MAX_DEPTH, as_text, plain, structured_type

_PREFIX = "$proctor:"
_ESCAPE = "$proctor:own:"
REF, JOINED, TEXT, CUT, CLASS = (_PREFIX + name for name in ("ref", "joined", "text", "cut", "class"))
_SMALL = 60
"""A value of fewer characters is cheaper to repeat than to refer to."""
_PART = 8
MAX_VALUES = 20_000
"""In one key of an output. A state may hold a whole index, and copying that would count as the agent's time."""

Rebuild = Callable[[str, dict[str, Any]], object]
"""Makes an object from its class's name and its fields."""


class NotKept(ProctorError):
    def __init__(self) -> None:
        super().__init__(
            "it reads an output that was cut when the run was stored, or was too large to keep. "
            "Run the agent again, or have it return less."
        )


class Unavailable:
    """Stands in for a value that was not kept whole. An evaluator fails if it looks at it, and not otherwise."""

    def _refuse(self, *args: object) -> NoReturn:
        raise NotKept

    # `isinstance` asks for `__class__`, so that is refused too.
    __getattribute__ = __getitem__ = __contains__ = __iter__ = __len__ = __eq__ = __repr__ = _refuse


class _TooLarge(Exception):
    pass


class ValueTable:
    def __init__(self) -> None:
        self.entries: list[object] = []
        self._references: dict[object, object] = {}
        self._messages: dict[int, tuple[object, dict[str, object], object]] = {}
        """By id: the message, its fields when it was packed, and the result."""
        self._seen: dict[int, tuple[object, object]] = {}
        """The same for each container in the value that is being packed. Holding it keeps its id from being reused."""
        self._room = 0

    def pack(self, value: object) -> object:
        """A copy of `value` as plain data, with references for its large parts. Never raises."""
        if isinstance(value, dict):  # Key by key, so that one that is too large does not cost the others.
            return {_key(key): self._pack_within_limit(item) for key, item in list(value.items())}
        return self._pack_within_limit(value)

    def add(self, data: object, key: object) -> object:
        """A reference to plain `data`, which is not looked into. Equal keys share one entry."""
        if key not in self._references:
            self._references[key] = {REF: len(self.entries)}
            self.entries.append(data)
        return self._references[key]

    def _pack_within_limit(self, value: object) -> object:
        size = len(self.entries)
        self._room = MAX_VALUES
        try:
            return self._pack(value, 0)
        except Exception as error:  # Also a dict that another thread is changing.
            while len(self.entries) > size:
                self.entries.pop()
                self._references.popitem()
            self._messages.clear()
            problem = "too large" if isinstance(error, _TooLarge) else "unreadable"
            return {CUT: f"<{type(value).__name__}, not kept: {problem}>"}
        finally:
            self._seen.clear()

    def _pack(self, value: object, depth: int) -> object:
        if type(value) is str:
            return value if len(value) < _SMALL else self.add(value, (value,))
        if value is None or type(value) is bool:
            return value
        if not (isinstance(value, list | tuple | dict) or _has_fields(value)):
            if hasattr(value, "tolist"):  # An array, which is measured before it is converted.
                self._use_room(math.prod(getattr(value, "shape", ())))
            data = plain(value)
            return self._pack(data, depth) if isinstance(data, str | list | dict) else data
        if depth >= MAX_DEPTH:
            return "<nested too deeply>"
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "<cycle>"
            self._seen[id(value)] = value, self._pack_container(value, depth + 1)
        return self._seen[id(value)][1]

    def _pack_container(self, value: object, depth: int) -> object:
        if isinstance(value, list | tuple):
            self._use_room(len(value))
            return self._share(self._in_parts([self._pack(item, depth) for item in value]))
        if isinstance(value, dict):
            return self._share(self._pack_fields(value, depth))
        fields = _fields(value)
        is_message = "response_metadata" in fields and "content" in fields
        if is_message:
            if fields.get("type") != "remove":
                fields["id"] = None  # A graph makes one up after the node has returned, and anew in each run.
            known = self._messages.get(id(value))
            if known and _are_same_objects(known[1], fields):
                return known[2]
        packed = self._share({CLASS: structured_type(value), **self._pack_fields(fields, depth)})
        if is_message:
            self._messages[id(value)] = value, fields, packed
        return packed

    def _pack_fields(self, fields: Mapping[Any, object], depth: int) -> dict[str, object]:
        self._use_room(len(fields))
        return {_key(key): self._pack(item, depth) for key, item in fields.items()}

    def _use_room(self, count: int) -> None:
        self._room -= count
        if self._room < 0:
            raise _TooLarge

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
    """A new copy of the value that was packed, as plain data.

    With `rebuild` it has its objects again. What was cut, and any object with that in it, is then `Unavailable`.
    """
    cuts = 0

    def visit(value: object) -> Any:
        nonlocal cuts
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
            cuts += 1
            return Unavailable() if rebuild else visit(value[CUT])
        cuts_before = cuts
        fields = {key.removeprefix(_ESCAPE): visit(item) for key, item in value.items() if key != CLASS}
        if not (rebuild and CLASS in value):
            return fields
        return Unavailable() if cuts > cuts_before else rebuild(value[CLASS], fields)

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
