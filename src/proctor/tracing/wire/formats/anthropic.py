"""Anthropic's Messages API, also as Vertex and Bedrock's InvokeModel serve it."""

import base64

from msgspec.structs import replace

from ....model.trace import Message, ToolCall, Usage
from .base import WireFormat, WireReply, WireRequest
from .bodies import OBJECT, Object, decode, model_name, split_request, text_or_none, with_system
from .messages import (
    Part,
    build_message,
    provider_call,
    read_parts,
    requested_call,
    tool_result,
    with_results,
    without_blobs,
)
from .streams import read_events
from .usage import count, read_billed_usd, settled


class Anthropic(WireFormat):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        messages, settings = split_request(body, "messages")
        if messages is None or not ("model" in settings or "anthropic_version" in settings):
            raise ValueError("the request has no messages for a model")
        messages = with_system(settings.pop("system", None), messages)
        tools = [str(tool.get("name") or tool.get("type")) for tool in settings.get("tools") or ()]
        tools += [str(server.get("name")) for server in settings.get("mcp_servers") or ()]
        return WireRequest(model_name(settings, path), messages, settings, tools)

    def _read_message(self, message: bytes) -> list[Message]:
        sent = decode(message, OBJECT)
        blocks = sent["content"]
        if not isinstance(blocks, list):
            return [build_message(sent["role"], read_parts(blocks))]
        results = [
            tool_result(read_parts(block.get("content")), block.get("tool_use_id"), failed=block.get("is_error"))
            for block in blocks
            if block.get("type") == "tool_result"
        ]
        return with_results(results, build_message(sent["role"], *_read_blocks(blocks)))

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        events = [_unwrapped(event) for event in read_events(body, content_type, OBJECT)]
        message = events[0] if "content" in events[0] else _joined(events)
        if not message:
            raise ValueError("the reply has no content")
        parts, calls = _read_blocks(message.get("content") or [])
        usage = message.get("usage") or {}
        return WireReply(
            model=text_or_none(message.get("model")),
            id=text_or_none(message.get("id")),
            message=build_message("assistant", parts, calls),
            tool_calls=calls,
            usage=_read_usage(usage),
            billed_usd=read_billed_usd(usage),
            finish_reason=text_or_none(message.get("stop_reason")),
            tier=text_or_none(usage.get("service_tier")),
            error=message.get("error"),
        )


def _read_usage(usage: Object) -> Usage | None:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    # The counts at the top leave out the iterations that compact the context, and those of an advisor.
    iterations = usage.get("iterations") or []
    own = _summed([each for each in iterations if each.get("type") != "advisor_message"])
    advice = _summed([each for each in iterations if each.get("type") == "advisor_message"])
    largest = max(_summed([usage]), own, key=lambda each: each.total)
    # An advisor is another model, at another price. As `other_tokens`, its tokens make the cost an estimate.
    return settled(replace(largest, other_tokens=advice.total))


def _summed(counts: list[Object]) -> Usage:
    sent = received = read = written = for_an_hour = reasoning = 0
    for each in counts:
        by_lifetime = each.get("cache_creation")
        long = count(by_lifetime, "ephemeral_1h_input_tokens")
        sent += count(each, "input_tokens")
        received += count(each, "output_tokens")
        read += count(each, "cache_read_input_tokens")
        written += max(
            count(each, "cache_creation_input_tokens"), long + count(by_lifetime, "ephemeral_5m_input_tokens")
        )
        for_an_hour += long
        reasoning += count(each.get("output_tokens_details"), "thinking_tokens")
    return Usage(sent + read + written, received, read, written, for_an_hour, reasoning)


def _unwrapped(event: Object) -> Object:
    """Bedrock sends each event in base64."""
    return decode(base64.b64decode(event["chunk"]["bytes"]), OBJECT) if "chunk" in event else event


def _joined(events: list[Object]) -> Object:
    message: Object = {}
    usage: Object = {}
    blocks: dict[object, Object] = {}
    pieces: dict[object, list[str]] = {}
    for event in events:
        kind = event.get("type")
        if kind == "content_block_delta":
            if piece := event["delta"].get("text") or event["delta"].get("partial_json"):
                pieces.setdefault(event.get("index"), []).append(piece)
        elif kind == "content_block_start":
            blocks[event.get("index")] = event["content_block"]
        elif kind == "message_start":
            message |= event["message"]
            usage = message.pop("usage", None) or {}
        elif kind == "message_delta":
            message |= event.get("delta") or {}
            if final := event.get("usage"):
                usage |= {key: value for key, value in final.items() if value or usage.get(key) is None}
                message["usage"] = usage
        elif event.get("error"):
            message["error"] = event["error"]
    for index, texts in pieces.items():
        block = blocks.setdefault(index, {"type": "text"})
        if block["type"] == "text":
            block["text"] = "".join([block.get("text") or "", *texts])
        else:
            block["input"] = "".join(texts)
    if blocks:
        message["content"] = [*(message.get("content") or ()), *blocks.values()]
    return message


def _read_blocks(blocks: list[Object]) -> tuple[list[Part], list[ToolCall]]:
    parts: list[Part] = []
    calls: list[ToolCall] = []
    for block in blocks:
        kind = block.get("type") or ""
        if "tool_use_id" in block:
            _take_result(calls, block)
        elif kind in ("server_tool_use", "mcp_tool_use"):
            calls.append(provider_call(block.get("name"), block.get("input"), block.get("id")))
        elif kind.endswith(("tool_use", "_call")) or ("name" in block and "input" in block):
            calls.append(requested_call(block.get("name") or kind, block.get("input"), block.get("id")))
        else:
            parts += read_parts([block])
    return parts, calls


def _take_result(calls: list[ToolCall], block: Object) -> None:
    for call in calls:
        if call.call_id == block["tool_use_id"]:
            content = block.get("content")
            call.provider_side, call.executions, call.status, call.output = True, 1, "ok", without_blobs(content)
            code = content.get("error_code") if isinstance(content, dict) else None
            if code or block.get("is_error"):
                call.status, call.error = "failed", str(code or content)
