"""What counts in a model request: it is the same from run to run, and differs whenever the reply might."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from ..._util.values import plain

_ID_FIELDS = frozenset({"tool_call_id", "toolCallId", "call_id", "tool_use_id", "toolUseId"})
_CALL_FIELDS = frozenset(
    {"tool_calls", "invalid_tool_calls", "functionCall", "function_call", "functionResponse", "function_response"}
)
_BLOCK_TYPE = re.compile(r"text|reasoning|function|.*(tool_use|_call|_call_chunk)")
_DATA_FIELDS = frozenset({"args", "arguments", "input", "output", "outputs", "parameters", "response", "json"})
# `replay_ignore` reaches these settings and no others, since any other might be what chooses the model.
_TEXT_SETTINGS = frozenset(
    """system instructions systemInstruction system_instruction preamble description
    user user_id safety_identifier prompt_cache_key""".split()  # noqa: SIM905
)


class PlainMessage:
    """From a source that has no JSON to hand. It equals only itself, so use it again for a message that repeats."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


SentMessage = bytes | PlainMessage
"""A message, or a text to embed. Bytes are its JSON."""


def read_message(message: SentMessage) -> tuple[Any, list[str]]:
    """The message with its ids blanked, and those ids."""
    ids: list[str] = []
    try:
        value = message.value if isinstance(message, PlainMessage) else _decode(message)
        is_message = isinstance(value, dict) and ("role" in value or value.get("type") not in (None, "item_reference"))
        if is_message:
            value = {field: item for field, item in value.items() if field != "id"}
        return _blank_ids(value, ids), ids
    except (ValueError, RecursionError):
        return unparsed(message), []


def unparsed(message: SentMessage) -> object:
    """For one that is no JSON, or is nested too deeply."""
    return plain(message.value if isinstance(message, PlainMessage) else message)


def _decode(message: bytes) -> Any:
    try:
        return msgspec.json.decode(message)
    except msgspec.DecodeError:  # Python's own encoder also writes NaN and lone surrogates.
        return plain(json.loads(message))


def _blank_ids(value: Any, ids: list[str], *, is_call: bool = False) -> Any:
    if isinstance(value, list):
        return [_blank_ids(item, ids, is_call=is_call) for item in value]
    if not isinstance(value, dict):
        return value
    is_result = not is_call and ("tool_call_id" in value or "tool_use_id" in value or "toolUseId" in value)
    has_own_id = is_call or _BLOCK_TYPE.fullmatch(str(value.get("type")))
    blanked: dict[str, object] = {}
    for field, item in sorted(value.items()):
        if isinstance(item, str) and (field in _ID_FIELDS or (field == "id" and has_own_id)):
            ids.append(item)
            blanked[field] = ""
        elif field in _DATA_FIELDS:
            blanked[field] = item
        elif field == "content" and (is_result or value.get("role") == "tool"):
            blanked[field] = list(map(_without_made_up_id, item)) if isinstance(item, list) else item
        else:
            blanked[field] = _blank_ids(item, ids, is_call=field in _CALL_FIELDS)
    return blanked


def _without_made_up_id(block: object) -> object:
    """An id in a tool's result is data, except the one that LangChain gives each content block."""
    if isinstance(block, dict) and "type" in block and str(block.get("id")).startswith("lc_"):
        return {field: item for field, item in block.items() if field != "id"}
    return block


def without_matches(value: Any, patterns: Sequence[re.Pattern[str]]) -> Any:
    if isinstance(value, dict):
        return {field: without_matches(item, patterns) for field, item in value.items()}
    if isinstance(value, list):
        return [without_matches(item, patterns) for item in value]
    if value is None or isinstance(value, bool):
        return value
    text = whole = str(value)
    for pattern in patterns:
        text = pattern.sub("", text)
    return value if text == whole else text


def settings_without_matches(value: Any, patterns: Sequence[re.Pattern[str]]) -> Any:
    if isinstance(value, list):
        return [settings_without_matches(item, patterns) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for field, item in value.items():
        leave_out = without_matches if field in _TEXT_SETTINGS else settings_without_matches
        kept[field] = item if field == "model" else leave_out(item, patterns)
    return kept
