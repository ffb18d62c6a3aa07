"""Each prompt repeats most of an earlier one, so a trace that kept them whole would grow quadratically."""

import operator
from collections.abc import Hashable, Sequence
from itertools import compress, count, islice, pairwise, repeat
from typing import AnyStr

from ...model.trace import AnySpan, Message, ModelCall, Reused

# Less than both of these is repeated, which keeps a small trace easy to read.
_FEWEST_MESSAGES = 8
_FEWEST_CHARACTERS = 1_000
_SAMPLE_SIZE = 64


def sample_of(text: AnyStr) -> tuple[int, AnyStr]:
    """A key that tells most texts apart. Hashing all of a long one costs as much as parsing it."""
    return len(text), text[:: len(text) // _SAMPLE_SIZE + 1]


class MessagePool:
    """Gives one object for all messages that are equal. They must not be changed afterwards."""

    def __init__(self) -> None:
        self._messages: dict[Hashable, Message] = {}
        self._first_with_sample: dict[Hashable, tuple[Hashable, Message]] = {}

    def intern(self, message: Message) -> Message:
        frozen, content = _frozen(message), message.get("content")
        if type(content) is str and len(content) > _FEWEST_CHARACTERS:
            first_frozen, first = self._first_with_sample.setdefault(sample_of(content), (frozen, message))
            if first_frozen == frozen:
                return first
        return self._messages.setdefault(frozen, message)


def share_prompts(spans: Sequence[AnySpan]) -> None:
    """Leave in each call's `messages` what is new, and put references to the rest in `extends` and `reused`."""
    calls = [span for span in spans if isinstance(span, ModelCall) and span.messages]
    if len(calls) < 2:
        return
    earlier = _EarlierPrompts()
    latest: dict[object, int] = {}
    for call, prompt in zip(calls, _interned([call.messages for call in calls]), strict=True):
        speaker = call.depth, call.agent, call.source
        shared = 0
        if speaker in latest and (shared := _common_length(prompt, 0, earlier.prompts[latest[speaker]], 0)):
            call.extends = latest[speaker], shared
        call.messages, call.reused = earlier.split(prompt, shared)
        earlier.add(call.id, prompt)
        latest[speaker] = call.id


class _EarlierPrompts:
    """Their messages are interned, and so go by `id`."""

    def __init__(self) -> None:
        self.prompts: dict[int, list[Message]] = {}
        self._seen: set[int] = set()
        self._unindexed: list[int] = []
        """The latest calls. Most prompts keep their messages in place, and then need no index."""
        self._last_call: dict[int, int] = {}
        self._position: dict[int, int] = {}
        """Where a message first stands in the prompt of its last call."""

    def add(self, call_id: int, prompt: list[Message]) -> None:
        self.prompts[call_id] = prompt
        self._unindexed.append(call_id)

    def split(self, prompt: list[Message], position: int) -> tuple[list[Message], tuple[Reused, ...]]:
        """From `position` on: the messages to keep, and references to the others."""
        kept: list[Message] = []
        reused = []
        while position < len(prompt):
            if id(prompt[position]) not in self._seen:
                kept.append(prompt[position])
                position += 1
                continue
            call_id, start = self._find(prompt[position], position)
            length = _common_length(prompt, position, self.prompts[call_id], start)
            messages = prompt[position : position + length]
            if length >= _FEWEST_MESSAGES or _characters(messages) >= _FEWEST_CHARACTERS:
                reused.append(Reused(before=len(kept), call=call_id, start=start, count=length))
            else:
                kept += messages
            position += length
        self._seen.update(map(id, kept))
        return kept, tuple(reused)

    def _find(self, message: Message, position: int) -> tuple[int, int]:
        """The last call that had it, and where."""
        latest = next(reversed(self.prompts))
        if position < len(self.prompts[latest]) and self.prompts[latest][position] is message:
            return latest, position
        for call_id in self._unindexed:
            backwards = list(map(id, reversed(self.prompts[call_id])))
            self._last_call.update(zip(backwards, repeat(call_id)))
            self._position.update(zip(backwards, count(len(backwards) - 1, -1)))
        self._unindexed.clear()
        return self._last_call[id(message)], self._position[id(message)]


def _interned(prompts: list[list[Message]]) -> list[list[Message]]:
    """A source mostly gives the same object for a message that repeats, and then it is only read once."""
    objects: dict[int, Message] = {}
    for before, prompt in pairwise([[], *prompts]):
        moved = [*compress(prompt, map(operator.is_not, prompt, before)), *prompt[len(before) :]]
        objects.update(zip(map(id, moved), moved, strict=True))
    pool = MessagePool()
    interned = {key: pool.intern(message) for key, message in objects.items()}
    if all(map(operator.is_, objects.values(), interned.values())):
        return prompts
    return [[interned[id(message)] for message in prompt] for prompt in prompts]


def _common_length(one: list[Message], start: int, other: list[Message], other_start: int) -> int:
    differences = map(operator.is_not, islice(one, start, None), islice(other, other_start, None))
    return next(compress(count(), differences), min(len(one) - start, len(other) - other_start))


def _frozen(data: object) -> Hashable:
    """Texts are not copied, and remember their hashes. 1, 1.0 and True stay apart."""
    if isinstance(data, dict):
        return dict, *data, *[item if type(item) is str else _frozen(item) for item in data.values()]
    if isinstance(data, list):
        return list, *map(_frozen, data)
    return data if type(data) is str else (repr(data),)


def _characters(data: object) -> int:
    if isinstance(data, dict):
        return sum(map(_characters, data.values()))
    if isinstance(data, list):
        return sum(map(_characters, data))
    return len(data) if isinstance(data, str) else 1
