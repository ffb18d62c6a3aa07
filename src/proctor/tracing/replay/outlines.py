"""A request as the names of its parts, worked out from what it changes in the request before it."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...store.pieces import Split, split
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
    names: list[str]
    """Of the settings, and then the messages."""
    value: Split
    unwritten: list[dict[str, bytes]]


def outline_value(names: Iterable[str], links: str) -> Split:
    """As one text, the names of a long conversation are stored by what each request adds to an earlier one.

    `links` has the ids, numbered in order of first appearance: all that counts is which result answers which call.
    """
    return split(["".join(names), links])


class Outliner:
    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._messages: list[SentMessage] = []
        self._names: list[str] = []
        self._loose_names: list[str] = []
        self._has_ids: list[bool] = []
        self._unwritten: list[dict[str, bytes]] = []
        self._numbers: dict[str, str] = {}
        self._links: list[str] = []

    def outline(self, settings: Part, messages: Sequence[SentMessage], read: Callable[[SentMessage], Part]) -> Outline:
        differs = map(operator.ne, messages, self._messages)
        changed = {index: read(messages[index]) for index in itertools.compress(itertools.count(), differs)}
        renumbers = any(part.ids or self._has_ids[index] for index, part in changed.items())
        if renumbers or len(messages) < len(self._messages):
            self._forget()
            changed.clear()
        for index, part in changed.items():
            self._names[index], self._loose_names[index] = part.name, part.loose_name
            self._unwritten.append(part.unwritten)
        for message in messages[len(self._messages) :]:
            self._append(read(message))
        self._messages = list(messages)
        self._unwritten = list(filter(None, self._unwritten))

        names, loose_names = [settings.name, *self._names], [settings.loose_name, *self._loose_names]
        links = " ".join(self._links)
        value = outline_value(names, links)
        key = value.name if loose_names == names else outline_value(loose_names, links).name
        return Outline(key, names, value, [settings.unwritten, *self._unwritten])

    def _append(self, part: Part) -> None:
        self._names.append(part.name)
        self._loose_names.append(part.loose_name)
        self._has_ids.append(bool(part.ids))
        self._unwritten.append(part.unwritten)
        for each in part.ids:
            self._links.append(self._numbers.setdefault(each, str(len(self._numbers))))
