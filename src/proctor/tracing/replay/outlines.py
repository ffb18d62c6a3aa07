"""A request as the names of its parts, worked out from what it changes in the request before it."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...store.pieces import NAME_LENGTH, Split, split
from .request_parts import SentMessage


class Part(NamedTuple):
    """A message, or a request's settings."""

    name: str
    loose_name: str
    """The name that it would have without what `replay_ignore` matches."""
    ids: list[str]
    unwritten: dict[str, bytes]
    """Its pieces, until the recording has them."""


class Outline(NamedTuple):
    key: str
    names: str
    """Of the settings, and then the messages."""
    value: Split
    unwritten: list[dict[str, bytes]]


def outline_value(names: str, links: str) -> Split:
    """As one text, the names of a long conversation are stored by what each request adds to an earlier one.

    `links` has the ids, numbered in order of first appearance: all that counts is which result answers which call.
    """
    return split([names, links])


def each_name(names: str) -> list[str]:
    return [names[start : start + NAME_LENGTH] for start in range(0, len(names), NAME_LENGTH)]


class Outliner:
    """It keeps names and links as they are stored, since joining them anew would visit every message at each call."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._messages: list[SentMessage] = []
        self._names = bytearray()
        self._loose_names = bytearray()
        self._has_ids: list[bool] = []
        self._unwritten: list[dict[str, bytes]] = []
        self._numbers: dict[str, int] = {}
        self._links = bytearray()
        """Each with a space before it."""

    def outline(self, settings: Part, messages: Sequence[SentMessage], read: Callable[[SentMessage], Part]) -> Outline:
        differs = map(operator.ne, messages, self._messages)
        changed = {index: read(messages[index]) for index in itertools.compress(itertools.count(), differs)}
        renumbers = any(part.ids or self._has_ids[index] for index, part in changed.items())
        if renumbers or len(messages) < len(self._messages):
            self._forget()
            changed.clear()
        self._unwritten = list(filter(None, self._unwritten))
        for index, part in changed.items():
            self._messages[index] = messages[index]
            self._put(index, part)
        for message in messages[len(self._messages) :]:
            self._append(message, read(message))

        names, loose_names = settings.name + self._names.decode(), settings.loose_name + self._loose_names.decode()
        links = self._links[1:].decode()
        value = outline_value(names, links)
        key = value.name if loose_names == names else outline_value(loose_names, links).name
        return Outline(key, names, value, list(filter(None, [settings.unwritten, *self._unwritten])))

    def _put(self, index: int, part: Part) -> None:
        place = slice(index * NAME_LENGTH, (index + 1) * NAME_LENGTH)
        self._names[place] = part.name.encode()
        self._loose_names[place] = part.loose_name.encode()
        self._unwritten.append(part.unwritten)

    def _append(self, message: SentMessage, part: Part) -> None:
        self._put(len(self._messages), part)
        self._messages.append(message)
        self._has_ids.append(bool(part.ids))
        for each in part.ids:
            self._links += b" %d" % self._numbers.setdefault(each, len(self._numbers))
