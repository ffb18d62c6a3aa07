"""Each prompt repeats the one before it, so a message is only read again if it has changed."""

import operator
import threading
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from ..._util.copies import copy_containers
from ...model.trace import Message
from ..recorder import Recorder
from ..replay.request_parts import PlainMessage
from ..spans.prompts import MessagePool, sample_of
from .replies import UNSENT, sent_fields, to_message

_Fields = dict[str, Any]

_EMPTY: dict[type, object] = {dict: {}, list: []}
_SPARE_MESSAGES = 2_000
_fields_of = operator.attrgetter("__dict__")


class _Reading(NamedTuple):
    message: BaseMessage
    """Held so that its `id` is not reused."""
    copy: _Fields
    """Of its fields, to show a change in place."""
    traced: Message
    recorded: PlainMessage | None


class PromptCache:
    """An attempt's messages, as its trace keeps them and as its recording does."""

    def __init__(self, recorder: Recorder) -> None:
        self._is_recorded = recorder.playback is not None
        self._lock = threading.Lock()
        self._pool = MessagePool()
        self._known: dict[Hashable, _Reading] = {}
        """By `id` and by place."""
        # The latest prompt, in columns that can be compared without a step of Python for each message.
        self._messages: list[BaseMessage] = []
        self._copies: list[_Fields] = []
        self._traced: list[Message] = []
        self._recorded: list[Any] = []

    def for_trace(self, prompt: Sequence[BaseMessage]) -> list[Message]:
        with self._lock:
            self._update(prompt)
            return self._traced.copy()

    def for_recording(self, prompt: Sequence[BaseMessage], *, is_just_traced: bool) -> list[PlainMessage]:
        """`is_just_traced` if no code that could change a message has run since this call was traced."""
        with self._lock:
            is_latest = len(prompt) == len(self._messages) and all(map(operator.is_, prompt, self._messages))
            if not (is_just_traced and is_latest):
                self._update(prompt)
            return self._recorded.copy()

    def _update(self, prompt: Sequence[BaseMessage]) -> None:
        if len(self._known) > 8 * len(prompt) + _SPARE_MESSAGES:
            self._known.clear()  # The agent makes its messages anew for each call, and these must not pile up.
        messages, copies, traced, recorded = self._messages, self._copies, self._traced, self._recorded
        size = len(prompt)
        del messages[size:], copies[size:], traced[size:], recorded[size:]
        for index in self._changed(prompt):
            _, copies[index], traced[index], recorded[index] = self._look_up(prompt[index], index)
            messages[index] = prompt[index]
        for index in range(len(messages), size):
            reading = self._look_up(prompt[index], index)
            messages.append(prompt[index])
            copies.append(reading.copy)
            traced.append(reading.traced)
            recorded.append(reading.recorded)

    def _changed(self, prompt: Sequence[BaseMessage]) -> set[int]:
        replaced = set(compress(count(), map(operator.is_not, self._messages, prompt)))
        if len(replaced) == len(self._messages):
            return replaced
        try:
            return replaced.union(compress(count(), map(operator.ne, self._copies, map(_fields_of, prompt))))
        except Exception:  # An artifact may be an array, for which == raises.
            return set(range(len(self._messages)))

    def _look_up(self, message: BaseMessage, index: int) -> _Reading:
        fields = vars(message)
        place: Hashable = id(message)
        try:
            for place in (id(message),) if id(message) in self._known else _places(fields, index):
                known = self._known.get(place)
                if known is None:
                    break
                if known.copy == fields and known.message.__pydantic_extra__ == message.__pydantic_extra__:
                    return known
        except Exception:  # It cannot be compared, so it is read again.
            pass
        traced = self._pool.intern(to_message(message))
        recorded = PlainMessage(sent_fields(message)) if self._is_recorded else None
        reading = _Reading(message, _copy(fields), traced, recorded)
        self._known[id(message)] = self._known[place] = reading
        return reading


def _places(fields: _Fields, index: int) -> Iterator[Hashable]:
    """Where to look for a message that the agent makes anew for each call, in order."""
    content, calls = fields["content"], fields.get("tool_calls")
    # As text, an argument of 1 is not one of True.
    kind = fields["type"], fields["id"], repr(calls) if calls else fields.get("tool_call_id")
    if type(content) is str:
        yield kind, sample_of(content)  # A text that grows would be hashed whole at each call.
        yield kind, content
    else:
        yield kind, index


def _copy(fields: _Fields) -> _Fields:
    """Comparing a long prompt is bound by memory, so what is empty is shared, and what is not sent is not copied."""
    copy = fields.copy()
    for name, value in fields.items():
        if type(value) in _EMPTY and name not in UNSENT:
            copy[name] = copy_containers(value) if value else _EMPTY[type(value)]
    return copy
