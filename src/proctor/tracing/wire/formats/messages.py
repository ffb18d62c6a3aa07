"""Builds messages and tool calls, alike for every format."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from ....model.trace import Message, ToolCall
from .bodies import OBJECT, Object, decode

Part = str | Object

_TEXT_TYPES = ("text", "input_text", "output_text")
_THINKING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_INLINE_KEYS = ("data", "bytes", "file_data", "result", "encrypted_content", "encrypted_stdout")
_LONGEST_INLINE = 200


def read_parts(content: Any) -> list[Part]:
    """The parts of a content in OpenAI's or Anthropic's form, without thinking."""
    if type(content) is str:
        return [content]
    if not isinstance(content, list):
        content = [] if content is None else [content]
    parts: list[Part] = []
    for part in content:
        if not isinstance(part, dict):
            parts.append(part if isinstance(part, str) else json.dumps(part))
        elif part.get("type") in _TEXT_TYPES:
            parts.append(part.get("text") or "")
        elif part.get("type") == "refusal":
            parts.append(part.get("refusal") or "")
        elif "type" not in part:
            parts.append(json.dumps(without_blobs(part), ensure_ascii=False))
        elif part["type"] not in _THINKING_TYPES:
            parts.append(without_blobs(part))
    return parts


def without_blobs(value: Any, key: str = "") -> Any:
    """With a few words in place of each inline image, sound or file."""
    if isinstance(value, dict):
        return {name: without_blobs(item, name) for name, item in value.items() if name != "cache_control"}
    if isinstance(value, list):
        return [without_blobs(item, key) for item in value]
    if isinstance(value, str) and len(value) > _LONGEST_INLINE:
        head = value[:_LONGEST_INLINE]
        if " " not in head and head.isascii() and (key in _INLINE_KEYS or head.startswith("data:")):
            return placeholder(value)
    return value


def placeholder(data: str) -> str:
    return f"[{len(data):,} characters of inline data]"


def build_message(role: str, parts: Iterable[Part], calls: Sequence[ToolCall] = ()) -> Message:
    """Its content is text unless there is more than text. The provider's own calls are no part of it."""
    kept: list[Any] = list(filter(None, parts))
    content: str | list[Object]
    try:
        # A model's text is split anywhere, even inside a word.
        content = ("" if role == "assistant" else "\n").join(kept)
    except TypeError:
        content = [part if isinstance(part, dict) else {"type": "text", "text": str(part)} for part in kept]
    message: Message = {"role": role, "content": content}
    if calls and (requests := [_as_request(call) for call in calls if not call.provider_side]):
        message["tool_calls"] = requests
    return message


def tool_result(parts: Iterable[Part], call_id: str | None, name: str | None = None, failed: object = False) -> Message:
    message = build_message("tool", parts)
    if call_id:
        message["tool_call_id"] = call_id
    if name:
        message["name"] = name
    if failed:
        message["status"] = "error"
    return message


def with_results(results: list[Message], message: Message) -> list[Message]:
    """For formats that put tool results inside a user's message, which may hold nothing else."""
    if results and not (message["content"] or "tool_calls" in message):
        return results
    return [*results, message]


def requested_call(name: object, arguments: object, call_id: object) -> ToolCall:
    """A call for the agent to run. Its arguments are an object, or the JSON of one, or nothing."""
    call = ToolCall(name=str(name or "?"), call_id=str(call_id) if call_id else None, status="not_run", executions=0)
    args = parse_arguments(arguments)
    if args is None:
        call.status, call.error = "invalid", f"its arguments are not a JSON object: {arguments}"
    else:
        call.args = args
    return call


def provider_call(name: object, arguments: object, call_id: object, output: object = None) -> ToolCall:
    """A call that the provider ran itself."""
    args = parse_arguments(arguments)
    return ToolCall(
        name=str(name or "?"),
        args={"input": arguments} if args is None else args,
        call_id=str(call_id) if call_id else None,
        output=without_blobs(output),
        provider_side=True,
    )


def parse_arguments(arguments: object) -> Object | None:
    if isinstance(arguments, dict):
        return arguments
    if not isinstance(arguments, str):
        return {} if arguments is None else None
    if arguments.strip() in ("", "null"):
        return {}
    try:
        return decode(arguments.encode(errors="replace"), OBJECT)
    except ValueError:
        return None


def _as_request(call: ToolCall) -> Object:
    # Written anew, since clients change the spacing of the arguments that they send back.
    arguments = json.dumps(call.args, ensure_ascii=False)
    if call.status == "invalid" and call.error:
        arguments = call.error.partition(": ")[2]
    return {"id": call.call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
