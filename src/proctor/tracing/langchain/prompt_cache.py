"""Each prompt repeats the one before it, so a message is only read again if it has changed."""

import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from itertools import compress, count
from typing import Any, Generic, TypeVar

from langchain_core.messages import BaseMessage

from ..._util.copies import copy_containers

T = TypeVar("T")
_Fields = dict[str, Any]

UNSENT = frozenset({"id", "response_metadata", "usage_metadata", "artifact", "tool_call_chunks", "chunk_position"})
"""The fields of a message that never reach a model. Usage and timings also differ between a reply and its replay."""
_EMPTY: dict[type, object] = {dict: {}, list: []}
_SPARE_MESSAGES = 2_000
_fields_of = operator.attrgetter("__dict__")


class PromptCache(Generic[T]):
    """Keeps what `read` makes of each message, beside a copy of its fields that shows any change in place."""

    def __init__(self, read: Callable[[BaseMessage], T]) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._known: dict[Hashable, tuple[BaseMessage, _Fields, T]] = {}
        """By `id`, which cannot be reused while the message is held here, and by place."""
        # The latest prompt, in columns that can be compared without a step of Python for each message.
        self._messages: list[BaseMessage] = []
        self._copies: list[_Fields] = []
        self._readings: list[T] = []
        self._others_copies: list[_Fields] | None = None

    def read(self, prompt: Sequence[BaseMessage], other: "PromptCache[Any] | None" = None) -> list[T]:
        """`other` has just read this prompt, and no code that could change a message has run since."""
        others_copies = other.copies_of(prompt) if other else None
        with self._lock:
            if len(self._known) > 8 * len(prompt) + _SPARE_MESSAGES:
                self._known.clear()  # The agent makes its messages anew for each call, and these must not pile up.
            messages, copies, readings = self._messages, self._copies, self._readings
            del messages[len(prompt) :], copies[len(prompt) :], readings[len(prompt) :]
            for index in self._changed(prompt, others_copies):
                copies[index], readings[index] = self._look_up(prompt[index], index)
                messages[index] = prompt[index]
            for index in range(len(messages), len(prompt)):
                copy, reading = self._look_up(prompt[index], index)
                messages.append(prompt[index])
                copies.append(copy)
                readings.append(reading)
            self._others_copies = others_copies
            return readings.copy()

    def copies_of(self, prompt: Sequence[BaseMessage]) -> list[_Fields] | None:
        """None unless it is the latest prompt. A message gets a new copy whenever it has changed."""
        with self._lock:
            is_latest = len(prompt) == len(self._messages) and all(map(operator.is_, prompt, self._messages))
            return self._copies.copy() if is_latest else None

    def _changed(self, prompt: Sequence[BaseMessage], others_copies: list[_Fields] | None) -> set[int]:
        replaced = set(compress(count(), map(operator.is_not, self._messages, prompt)))
        if len(replaced) == len(self._messages):
            return replaced
        if others_copies and self._others_copies:  # Comparing the fields takes longest in a long history.
            return replaced.union(compress(count(), map(operator.is_not, self._others_copies, others_copies)))
        try:
            return replaced.union(compress(count(), map(operator.ne, self._copies, map(_fields_of, prompt))))
        except Exception:  # An artifact may be an array, for which == raises.
            return set(range(len(self._messages)))

    def _look_up(self, message: BaseMessage, index: int) -> tuple[_Fields, T]:
        fields = vars(message)
        place: Hashable = id(message)
        try:
            if place not in self._known:
                place = _place(fields, index)
            if known := self._known.get(place):
                earlier, copy, reading = known
                if copy == fields and earlier.__pydantic_extra__ == message.__pydantic_extra__:
                    return copy, reading
        except Exception:  # It cannot be compared, so it is read again.
            pass
        copy, reading = _copy(fields), self._read(message)
        self._known[id(message)] = self._known[place] = message, copy, reading
        return copy, reading


def _place(fields: _Fields, index: int) -> Hashable:
    """The same for a message that the agent makes anew for each call. As text, an argument of 1 is not one of True."""
    content, calls = fields["content"], fields.get("tool_calls")
    said = content if type(content) is str else index
    return fields["type"], fields["id"], said, repr(calls) if calls else fields.get("tool_call_id")


def _copy(fields: _Fields) -> _Fields:
    """Comparing a long prompt is bound by memory, so what is empty is shared, and what is not sent is not copied."""
    copy = fields.copy()
    for name, value in fields.items():
        if type(value) in _EMPTY and name not in UNSENT:
            copy[name] = copy_containers(value) if value else _EMPTY[type(value)]
    return copy
