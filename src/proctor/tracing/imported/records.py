"""The ways in which a log wraps a conversation, and the joining of one that was logged a request at a time."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from ..._util.values import show, to_json
from ..otel.conventions import parsed
from .messages import fields_of, is_reply, is_response, read_message, read_reply, role_of

_LISTS = ("messages", "traj", "conversation", "conversations")
_UNWRAPPED = frozenset((*_LISTS, "request", "response", "system", "usage"))


class Chat(Struct):
    messages: list[Any]
    """With the system prompt and the response, and with the record's usage in the last reply."""
    fields: dict[str, Any]
    """The rest of the record."""
    is_request: bool
    """It tells of one call to a provider, so any earlier replies in it are history."""


def unwrap(logged: Any) -> Chat:
    record = logged if isinstance(logged, dict) else {"messages": logged}
    if isinstance(record.get("request"), dict):
        record = {**record["request"], **record}
    messages = next((list(record[key]) for key in _LISTS if isinstance(record.get(key), list)), None)
    if messages is None:
        raise ValueError(f"{show(logged, 80)} has neither `messages`, as a chat log has, nor OTLP's `resourceSpans`")
    fields = {key: value for key, value in record.items() if key not in _UNWRAPPED}
    if system := record.get("system"):
        messages.insert(0, {"role": "system", "content": system})
    response = record.get("response")
    if isinstance(response, str) and is_reply(decoded := parsed(response)):
        response = decoded
    if isinstance(response, dict) and response.get("error"):
        fields["error"] = response["error"]
    elif response:
        _add_response(messages, response)
    at = max((at for at, each in enumerate(messages) if is_reply(each)), default=None)
    if at is not None and record.get("usage") and not fields_of(messages[at]).get("usage"):
        # A total for the conversation cannot be told from the last request's, so earlier calls stay unknown.
        messages[at] = {"model": record.get("model"), **fields_of(messages[at]), "usage": record["usage"]}
    is_request = "request" in record or is_response(response) or _is_anthropics(response)
    return Chat(messages, fields, is_request)


def _is_anthropics(response: object) -> bool:
    return isinstance(response, dict) and response.get("type") == "message"


def _add_response(messages: list[Any], response: object) -> None:
    reply = {"role": "assistant", "content": response} if isinstance(response, str) else response
    last = messages[-1] if messages else None
    if role_of(last) != "assistant" or read_reply(last).message != read_reply(reply).message:
        messages.append(reply)
    elif not isinstance(response, str):
        messages[-1] = reply


def join(chat: Chat, take: Callable[[str], list[Any] | None]) -> tuple[bool, str | None]:
    """Replace its history by the messages of the earlier request that it continues, since those have the usage.

    `take` removes and returns the messages that are kept under a key. Return whether an earlier request was found,
    and the key under which to keep this chat for a later one.
    """
    keys = dict(_keys(chat.messages))
    own_key = keys.pop(len(chat.messages), None)
    for length, key in reversed(keys.items()):
        if earlier := take(key):
            chat.messages[:length] = earlier
            return True, own_key
    return False, own_key


def _keys(messages: list[Any]) -> Iterator[tuple[int, str]]:
    """After each reply, the number of messages so far and their digest. A system prompt may change between calls."""
    digest = hashlib.sha256()
    for length, logged in enumerate(messages, 1):
        if is_reply(logged):
            digest.update(to_json(read_reply(logged).message))
            yield length, digest.hexdigest()
        elif role_of(logged) != "system":
            digest.update(to_json(read_message(logged)))
