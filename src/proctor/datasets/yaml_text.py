"""YAML text -> values, built from the parser's events.

PyYAML's own loaders read `no` as False, `007` as 7 and `12:30` as 750, keep the last of two equal keys,
and put no bound on nesting or on what aliases expand to.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import yaml

from .._util.errors import ProctorError
from .files import check_size, open_unicode
from .values import MAX_NESTING, TOO_DEEP, Unquoted

MAX_MEGABYTES = 64
MAX_GROWTH = 100
"""Aliases may add this many times the file's length, or MIN_ALLOWANCE characters if that is more."""
MIN_ALLOWANCE = 10_000_000
_VALUE_SIZE = 16

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq"))}


class Located(dict[str, Any]):
    """A mapping that knows its line, for error messages."""

    __slots__ = ("line",)
    line: int


def parse_yaml(path: Path) -> list[Any]:
    """Every document in the file that is not empty."""
    check_size(path, path.stat().st_size, MAX_MEGABYTES)
    with open_unicode(path) as file:
        text = file.read()
    try:
        return _Builder(text).documents()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        remedy = " Check the indentation, and quote text that has a colon or starts with a symbol."
        reason = error.problem if isinstance(error, _Refused) else f"not valid YAML: {error.problem}{start}.{remedy}"
        raise ProctorError(f"{path}{line}: {reason}") from None
    except yaml.YAMLError as error:
        raise ProctorError(f"{path}: not valid YAML: {str(error).splitlines()[0]}. Remove that character.") from None


class _Refused(yaml.MarkedYAMLError):
    def __init__(self, event: Any, reason: str) -> None:
        super().__init__(problem=reason, problem_mark=event.start_mark)


class _Builder:
    def __init__(self, text: str) -> None:
        self._next = _Parser(text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self._allowance = max(MIN_ALLOWANCE, MAX_GROWTH * len(text))

    def documents(self) -> list[Any]:
        documents = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                documents.append(self._value(event, 0))
        return [document for document in documents if document is not None]

    def _value(self, event: Any, depth: int) -> Any:
        kind, size_before = type(event), self._size
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag not in _TAGS:
            raise _Refused(event, f"the tag {event.tag} is not supported. Remove it, or quote the text.")
        if depth > MAX_NESTING + 8:  # room for the suite, case, turn and call that hold a value
            raise _Refused(event, TOO_DEEP)
        self._size += _VALUE_SIZE
        value: Any
        if kind is yaml.ScalarEvent:
            self._size += len(event.value)
            is_text = event.tag.endswith(("str", "!")) if event.tag else event.style
            value = event.value if is_text else _unquoted(event.value)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        else:
            value = self._mapping(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _mapping(self, start: Any, depth: int) -> Located:
        mapping = Located()
        mapping.line = start.start_mark.line + 1
        bases: list[Any] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _Refused(event, "a key must be text. Quote text that starts with { or [.")
            key, value = sys.intern(event.value), self._value(self._next(), depth)
            self._size += len(key)
            if key == "<<" and not event.style:
                bases += value if isinstance(value, list) else [value]
            elif key in mapping:
                raise _Refused(event, f"the key {key!r} is given twice. Keep one, or start the next case with '- '.")
            else:
                mapping[key] = value
        for base in bases:
            if not isinstance(base, dict):
                raise _Refused(start, "<< merges mappings only. Point it at one.")
            mapping.update({key: value for key, value in base.items() if key not in mapping})
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _Refused(event, f"*{event.anchor} names no finished anchor. Quote it if it is text.")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._allowance -= size
        if self._allowance < 0:
            raise _Refused(event, f"aliases expand to over {MAX_GROWTH} times the file's size. Use fewer of them.")
        return value


def is_bare_text(text: str) -> bool:
    """Whether it is still this text when it is written without quotes, as far as its spelling goes."""
    return type(_unquoted(text)) is str


def _unquoted(text: str) -> Any:
    """What JSON would write this way is what it is in JSON. Other spellings of a value keep their characters."""
    value: Any
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _NUMBER.fullmatch(text):
        value = int(text) if text.lstrip("+-").isdigit() else float(text)
        if json.dumps(value) == text:
            return value
    elif len(text) <= 5 and text.lower() in (*_CONSTANTS, "yes", "no", "on", "off"):
        value = _CONSTANTS.get(text.lower(), text)
    else:
        return text
    unquoted = Unquoted(text)
    unquoted.value = value
    return unquoted
