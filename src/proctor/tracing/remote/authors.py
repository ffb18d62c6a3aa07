"""Finds replies that no reported model call explains. They are the sign of a provider's SDK used on a server."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...model.answers import content_text, is_message_pair
from ..wire.http import json_or
from ..wire.services import is_sentence, lists_pages

_ASSISTANT = ("ai", "assistant", "AIMessageChunk")


class KnownTexts:
    """What the reported calls inside each run have returned."""

    def __init__(self) -> None:
        self._by_run: dict[str, set[str]] = {}

    def add(self, run_ids: Iterable[str], output: object) -> None:
        texts = _texts(output)
        for run_id in run_ids:
            self._by_run.setdefault(run_id, set()).update(texts)

    def explain(self, run_id: str, given: object, output: object) -> bool:
        """Whether each sentence that a node wrote is a part of what it was given, or of what its calls returned."""
        known = self._by_run.pop(run_id, set()) | _texts(given)
        return all(any(new in text for text in known) for new in filter(is_sentence, _texts(output) - known))


class KnownReplies:
    """Works on the JSON of events."""

    def __init__(self) -> None:
        self._ids_and_texts: set[str] = set()

    def add(self, data: object) -> None:
        """What a model said, or a node was given."""
        for reply in _replies_in(data):
            self._ids_and_texts.update(_marks(reply))

    def explain(self, output: object, *, has_called_model: bool) -> bool:
        """A node that has called a model may reword its reply, but a reply with usage of its own is another call's."""
        new = (reply for reply in _replies_in(output) if self._ids_and_texts.isdisjoint(_marks(reply)))
        return all(has_called_model and not reply.get("usage_metadata") for reply in new)


def only_repeats(output: object, given: object) -> bool:
    """Whether a node wrote something, and all of it is among what it was given."""
    written = set(_leaves(output))
    return bool(written) and written <= set(_leaves(given))


def reads_as_answer(name: str, given: object, result: object) -> bool:
    """Whether a tool was given a sentence and returned one, and was no web search."""
    if isinstance(result, str) and result.startswith("{"):  # A tool's message holds its result as JSON.
        result = json_or(result, result)
    return _has_sentence(given) and _has_sentence(result) and not ("search" in name and lists_pages(result))


def _has_sentence(data: object) -> bool:
    return any(map(is_sentence, _texts(data)))


def _texts(data: object) -> set[str]:
    return {leaf for leaf in _leaves(data) if isinstance(leaf, str)}


def _leaves(data: object) -> Iterator[object]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _leaves(item)
    elif data is not None:
        yield data


def _marks(reply: Mapping[str, Any]) -> list[str]:
    return [mark for mark in (reply.get("id"), content_text(reply.get("content"))) if mark]


def _replies_in(data: Any) -> Iterator[Mapping[str, Any]]:
    """In a message, a list, a state, a Command or the input of a tool node."""
    if is_message_pair(data):
        data = {"role": data[0], "content": data[1]}
    if isinstance(data, list):
        for item in data:
            yield from _replies_in(item)
    elif isinstance(data, dict) and (data.get("role") or data.get("type")) in _ASSISTANT:
        yield data
    elif isinstance(data, dict):
        for key, value in data.items():
            if key in ("update", "state") or key.endswith("messages"):
                yield from _replies_in(value)
