"""Reads LangChain's messages and model results."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..._util.values import plain
from ...model.trace import Message, ToolCall, Usage
from ..wire.formats.usage import read_billed_usd

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
UNSENT = frozenset({"id", "response_metadata", "usage_metadata", "artifact", "tool_call_chunks", "chunk_position"})
"""The fields of a message that never reach a model. Usage and timings also differ between a reply and its replay."""
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def to_message(message: BaseMessage) -> Message:
    """A copy in OpenAI's form. Tools and graphs change the original later."""
    # pydantic is slow to say that an attribute is missing.
    role = vars(message).get("role") or (message.model_extra or {}).get("role")
    converted: Message = {"role": role or _ROLES.get(message.type, message.type), "content": plain(message.content)}
    if isinstance(message, ToolMessage):
        converted["tool_call_id"] = message.tool_call_id
    elif isinstance(message, AIMessage) and message.tool_calls:
        converted["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": _to_json(plain(call["args"]))},
            }
            for call in message.tool_calls
        ]
    return converted


def sent_fields(message: BaseMessage) -> object:
    """A plain copy of what reaches a model, by which a recording knows the message."""
    fields = vars(message).items()
    sent = {name: plain(value) for name, value in fields if name not in UNSENT and (value or name == "content")}
    sent["type"] = message.type.removesuffix("MessageChunk").lower()
    return sent


def requested_calls(message: AIMessage) -> list[ToolCall]:
    """The tool calls in a reply: the provider's own, those for the agent to run, and those that make no sense."""
    calls = _provider_side_calls(message) if isinstance(message.content, list) else []
    for call in message.tool_calls:
        args = plain(call["args"])
        calls.append(ToolCall(name=call["name"], args=args, call_id=call["id"], status="not_run", executions=0))
    for bad in message.invalid_tool_calls:
        error = f"its arguments are not a JSON object: {bad.get('args')}"
        name = bad.get("name") or "?"
        calls.append(ToolCall(name=name, call_id=bad.get("id"), status="invalid", executions=0, error=error))
    return calls


def _provider_side_calls(message: AIMessage) -> list[ToolCall]:
    calls: dict[Any, ToolCall] = {}
    blocks: list[Any] = message.content_blocks
    for block in blocks:
        if block["type"] == "server_tool_call":
            args = plain(block.get("args"))
            args = args if isinstance(args, dict) else {}
            calls[block.get("id")] = ToolCall(
                name=block["name"], args=args, call_id=block.get("id"), provider_side=True
            )
        elif block["type"] == "server_tool_result" and (call := calls.get(block.get("tool_call_id"))):
            call.output = plain(block.get("output"))
            call.status = "failed" if block.get("status") == "error" else "ok"
    return list(calls.values())


def trailing_messages(output: Any) -> list[BaseMessage]:
    """The messages that end a node's output, be it a state update, a Command or a list: tool results, or one other."""
    results: list[BaseMessage] = []
    for message in _messages_backwards(output):
        if not isinstance(message, ToolMessage):
            return results[::-1] or [message]
        results.append(message)
    return results[::-1]


def _messages_backwards(output: Any) -> Iterator[BaseMessage]:
    if isinstance(output, list):
        for item in reversed(output):
            yield from _messages_backwards(item)
    elif isinstance(output, BaseMessage):
        yield output
    elif isinstance(output, (dict, Mapping)):
        yield from _messages_backwards(output.get("messages"))
    elif type(output).__name__ == "Command":
        yield from _messages_backwards(output.update)


def read_usage(metadata: Mapping[str, Any] | None) -> Usage | None:
    """From LangChain's `usage_metadata`, whose detail keys may carry a service tier as a prefix."""
    if not metadata or "input_tokens" not in metadata:
        return None
    sent, received = metadata.get("input_token_details") or {}, metadata.get("output_token_details") or {}
    for_an_hour = _detail(sent, "ephemeral_1h_input_tokens")
    usage = Usage(
        metadata["input_tokens"],
        metadata.get("output_tokens") or 0,
        cache_read=_detail(sent, "cache_read"),
        cache_write=_detail(sent, "cache_creation") or _detail(sent, "ephemeral_5m_input_tokens") + for_an_hour,
        cache_write_1h=for_an_hour,
        reasoning=_detail(received, "reasoning"),
    )
    return usage.reconciled(metadata.get("total_tokens"))


def billed_cost(details: Mapping[str, Any]) -> float | None:
    """What the provider says that it charged, in USD, from a reply's metadata. Integrations keep it in three places."""
    for usage in (details.get("token_usage"), details.get("usage"), details):
        if usage and (usd := read_billed_usd(usage)) is not None:
            return usd
    return None


def _detail(details: Mapping[str, Any], name: str) -> int:
    return max((count or 0 for key, count in details.items() if key.endswith(name)), default=0) if details else 0
