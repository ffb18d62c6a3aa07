"""The values that a trace keeps beside its calls, each stored once.

A graph's state repeats at every node, and tool schemas at every model call. So each large part of a value goes into a
table, and a reference takes its place. The marks are keys of a dict, shown here without their prefix:

    {"ref": 3}                      entry 3 of the table
    {"joined": [[...], [...]]}      a long list in parts, so that a list that grows shares its beginning
    {"text": [7, 0]}                the content of message 0 of the model call with id 7, or of its reply for -1
    {"cut": ...}                    a text that was shortened when it was stored, or a note on what was too large
    {"class": "module:name", ...}   the fields of a message, another pydantic model or a dataclass
    {"class": ..., "value": ...}    the plain form of what JSON would change, such as an enum, a set or a date
    {"keys": {"1": 1}, ...}         beside a dict's items, its keys that were not text
"""

import dataclasses
import enum
import functools
import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .._util.errors import ProctorError
from .._util.values import MAX_DEPTH, as_text, plain

_PREFIX = "$proctor:"
_ESCAPE = "$proctor:own:"
REF, JOINED, TEXT, CUT, CLASS = (_PREFIX + name for name in ("ref", "joined", "text", "cut", "class"))
VALUE, KEYS = _PREFIX + "value", _PREFIX + "keys"
_SMALL = 60
"""A value of fewer characters is cheaper to repeat than to refer to."""
_PART = 8
_ONLY_TEXT = frozenset([str])
_CONTAINERS = (list, dict, tuple, set, frozenset, enum.Enum)
_EMPTY: dict[type, object] = {dict: {}, list: [], tuple: {CLASS: "builtins:tuple", VALUE: []}}
"""Most fields of a message are empty. Packed values are never changed, so these are shared by all."""
_MAX_MESSAGES = 20_000
MAX_VALUES = 20_000
"""In one key of an output. A state may hold a whole index, and copying that would count as the agent's time."""

Rebuild = Callable[[str, dict[str, Any]], object]
"""Makes an object from its class's name and its fields, or from `{VALUE: its plain form}`."""

packed_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
"""Those that this process has packed, by name. One that was defined in a function cannot be imported."""


class NotKept(ProctorError):
    """An evaluator has read something that the run does not hold."""


class Unavailable:
    """Stands in for a value that was not kept whole. An evaluator fails if it looks at it, and not otherwise."""

    reason = (
        "it reads an output that was cut when the run was stored, or was too large to keep. "
        "Run the agent again, or have it return less."
    )

    def _refuse(self, *args: object) -> NoReturn:
        raise NotKept(type(self).reason)

    # `isinstance` asks for `__class__`, so that is refused too.
    __getattribute__ = __getitem__ = __contains__ = __iter__ = __len__ = __eq__ = __repr__ = _refuse


class NotRebuilt(Unavailable):
    reason = (
        "it reads an object that cannot be rebuilt from the run's copy. Have the agent return "
        "plain data there, or an enum, a dataclass or a pydantic model that can be imported."
    )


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
            items = dict(value)
            packed = {_key(key): self._pack_within_limit(item) for key, item in items.items()}
            if keys := _other_keys(items):
                packed[KEYS] = self.pack(keys)
            return packed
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
        if type(value) in _EMPTY:
            if not value:
                return _EMPTY[type(value)]
        elif type(value) is str:
            return value if len(value) < _SMALL else self.add(value, (value,))
        elif (type(value) is int and value.bit_length() < 63) or value is None or type(value) is bool:
            return value
        elif not (_has_fields(value) or isinstance(value, _CONTAINERS)):
            if hasattr(value, "tolist"):  # An array, which is measured before it is converted.
                self._use_room(math.prod(getattr(value, "shape", ())))
            data = plain(value)
            if isinstance(data, str | list | dict):
                data = self._pack(data, depth)
            return data if _stays_plain(value) else self._with_class(value, data)
        if depth >= MAX_DEPTH:
            return "<nested too deeply>"
        seen, key = self._seen, id(value)
        if key not in seen:
            seen[key] = value, "<cycle>"
            seen[key] = value, self._pack_container(value, depth + 1)
        return seen[key][1]

    def _pack_container(self, value: object, depth: int) -> object:
        if isinstance(value, enum.Enum):
            return self._with_class(value, self._pack(value.value, depth))
        if isinstance(value, (list, tuple, set, frozenset)):
            self._use_room(len(value))
            items = value if isinstance(value, (list, tuple)) else sorted(value, key=lambda item: repr(plain(item)))
            data = self._share(self._in_parts([self._pack(item, depth) for item in items]))
            return data if isinstance(value, list) else self._with_class(value, data)
        if isinstance(value, dict):
            entries = self._pack_fields(value, depth)
            if keys := _other_keys(value):
                entries[KEYS] = self._pack_fields(keys, depth)
            return self._share(entries)
        fields = _fields(value)
        is_message = "response_metadata" in fields and "content" in fields
        if is_message:
            if fields.get("type") != "remove":
                fields["id"] = None  # A graph makes one up after the node has returned, and anew in each run.
            known = self._messages.get(id(value))
            if known and _are_same_objects(known[1], fields):
                return known[2]
        packed = self._share({CLASS: _class_name(value), **self._pack_fields(fields, depth)})
        if is_message:
            if len(self._messages) > _MAX_MESSAGES:  # The graph makes them anew at each step.
                self._messages.clear()
            self._messages[id(value)] = value, fields, packed
        return packed

    def _with_class(self, value: object, data: object) -> object:
        return self._share({CLASS: _class_name(value), VALUE: data})

    def _pack_fields(self, fields: Mapping[Any, object], depth: int) -> dict[str, object]:
        """Tracing a graph spends most here, so the usual keys and items are left as they are, without a call."""
        self._use_room(len(fields))
        packed = dict(fields.items())
        if not _ONLY_TEXT.issuperset(map(type, packed)) or _PREFIX in "".join(packed):
            packed = {_key(key): item for key, item in packed.items()}
        for name, item in packed.items():
            if item is not None and (type(item) is not str or len(item) >= _SMALL):
                packed[name] = self._pack(item, depth)
        return packed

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
        fields = {key.removeprefix(_ESCAPE): visit(item) for key, item in value.items() if key not in (CLASS, KEYS)}
        if not rebuild:
            return fields[VALUE] if VALUE in value else fields
        if KEYS in value:
            return _with_keys(fields, visit(value[KEYS]))
        if CLASS not in value:
            return fields
        return Unavailable() if cuts > cuts_before else rebuild(value[CLASS], fields)

    return visit(packed)


def holds_objects(output: object) -> bool:
    """Whether it has messages, enums or other values in it, at any depth, which its plain form would lose."""
    if _has_fields(output):  # The result keeps its class.
        return False
    pending = [output]
    seen: set[int] = set()
    while pending:
        value = pending.pop()
        if type(value) is str or id(value) in seen:
            continue
        if isinstance(value, dict):
            if _other_keys(value):
                return True
            seen.add(id(value))
            pending += value.values()
        elif isinstance(value, list):
            seen.add(id(value))
            pending += value
        elif not _stays_plain(value):
            return True
    return False


def is_json(value: object, depth: int = 0) -> bool:
    """Whether it is made of JSON's own types alone, and so is read back as it was."""
    if type(value) is dict:
        items = list(value.values()) if all(type(key) is str for key in value) else None
    elif type(value) is list:
        items = value
    else:
        return value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
    return items is not None and depth < MAX_DEPTH and all(is_json(item, depth + 1) for item in items)


def _stays_plain(value: object) -> bool:
    """Whether it is JSON's own, or behaves so like its plain form that its class is not kept."""
    if isinstance(value, enum.Enum):
        return False
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int | Mapping) or hasattr(type(value), "tolist")


def _class_name(value: object) -> str:
    kind = type(value)
    name = f"{kind.__module__}:{kind.__qualname__}"
    if packed_classes.get(name) is not kind:
        packed_classes[name] = kind
    return name


def _other_keys(items: Mapping[Any, object]) -> dict[str, object]:
    """The keys that are not text, by the text that they are stored under."""
    if _ONLY_TEXT.issuperset(map(type, items)):
        return {}
    return {as_text(key): key for key in list(items) if type(key) is not str}


def _with_keys(items: dict[str, object], keys: Mapping[str, object]) -> object:
    try:
        return {keys.get(text, text): item for text, item in items.items()}
    except TypeError:  # A key was not rebuilt, and so has no hash.
        return NotRebuilt()


def _has_fields(value: object) -> bool:
    return _is_record_class(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _is_record_class(kind: type) -> bool:
    is_model = hasattr(kind, "model_fields") and not getattr(kind, "__pydantic_root_model__", False)
    return is_model or dataclasses.is_dataclass(kind)


def _fields(value: Any) -> dict[str, object]:
    if (names := _dataclass_fields(type(value))) is not None:  # type: ignore[arg-type]
        return {name: getattr(value, name, None) for name in names}
    return {**vars(value), **(getattr(value, "__pydantic_extra__", None) or {})}


@functools.lru_cache(maxsize=256)
def _dataclass_fields(kind: type) -> list[str] | None:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else None


def _are_same_objects(one: Mapping[str, object], other: Mapping[str, object]) -> bool:
    return one.keys() == other.keys() and all(value is other[name] for name, value in one.items())


def _key(key: object) -> str:
    """An agent's own key must not pass for a mark, least of all for one that names a class to import."""
    text = key if type(key) is str else as_text(key)
    return _ESCAPE + text if text.startswith(_PREFIX) else text
