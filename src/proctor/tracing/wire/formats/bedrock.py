"""Amazon Bedrock's Converse and ConverseStream."""

import json

from ....model.trace import Message, ToolCall, Usage
from .base import WireFormat, WireReply, WireRequest
from .bodies import OBJECT, Object, decode, model_name, split_request, text_or_none, with_system
from .messages import Part, build_message, provider_call, requested_call, tool_result, with_results, without_blobs
from .streams import read_events
from .usage import count, settled


class Converse(WireFormat):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        messages, settings = split_request(body, "messages")
        if messages is None and "promptVariables" not in settings:
            raise ValueError("the request has no messages")
        messages = with_system(settings.pop("system", None), messages or [])
        offered = (settings.get("toolConfig") or {}).get("tools") or ()
        tools = [str(spec["name"]) for tool in offered for spec in tool.values() if "name" in spec]
        return WireRequest(model_name(settings, path), messages, settings, tools)

    def _read_message(self, message: bytes) -> list[Message]:
        sent = decode(message, OBJECT)
        parts, calls = _read_blocks(sent["content"])
        own = {call.call_id for call in calls}
        results = [
            tool_result(_result_parts(result), result.get("toolUseId"), failed=result.get("status") == "error")
            for block in sent["content"]
            if (result := block.get("toolResult")) and result.get("toolUseId") not in own
        ]
        return with_results(results, build_message(sent["role"], parts, calls))

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        events = read_events(body, content_type, OBJECT)
        reply = events[0] if "output" in events[0] else _joined(events)
        parts, calls = _read_blocks(reply["output"]["message"].get("content") or [])
        router = (reply.get("trace") or {}).get("promptRouter") or {}
        return WireReply(
            model=text_or_none(router.get("invokedModelId")),
            message=build_message("assistant", parts, calls),
            tool_calls=calls,
            usage=_read_usage(reply.get("usage") or {}),
            finish_reason=text_or_none(reply.get("stopReason")),
            tier=text_or_none((reply.get("serviceTier") or {}).get("type")),
            error=reply.get("error"),
        )


def _read_usage(usage: Object) -> Usage | None:
    read = count(usage, "cacheReadInputTokens", "cacheReadInputTokenCount")
    written = count(usage, "cacheWriteInputTokens", "cacheWriteInputTokenCount")
    for_an_hour = sum(count(each, "inputTokens") for each in usage.get("cacheDetails") or () if each.get("ttl") == "1h")
    parts = Usage(
        count(usage, "inputTokens") + read + written, count(usage, "outputTokens"), read, written, for_an_hour
    )
    return settled(parts, count(usage, "totalTokens"))


def _joined(events: list[Object]) -> Object:
    if not events[0].keys() & {"messageStart", "contentBlockStart", "contentBlockDelta", "messageStop", "error"}:
        raise ValueError("the reply has no output")
    reply: Object = {}
    blocks: dict[object, Object] = {}
    pieces: dict[object, list[str]] = {}
    for event in events:
        if start := event.get("contentBlockStart"):
            blocks[start.get("contentBlockIndex")] = start.get("start") or {}
        elif change := event.get("contentBlockDelta"):
            index, delta = change.get("contentBlockIndex"), change["delta"]
            block = blocks.setdefault(index, {})
            if "toolResult" in delta:
                block.setdefault("toolResult", {}).setdefault("content", []).extend(delta["toolResult"])
            elif "toolUse" in delta:
                block.setdefault("toolUse", {})
                pieces.setdefault(index, []).append(delta["toolUse"].get("input") or "")
            elif "text" in delta:
                pieces.setdefault(index, []).append(delta["text"])
        elif "error" in event:
            reply["error"] = event["error"]
        else:
            reply |= event.get("messageStop") or event.get("metadata") or {}
    for index, texts in pieces.items():
        if "toolUse" in blocks[index]:
            blocks[index]["toolUse"]["input"] = "".join(texts)
        else:
            blocks[index]["text"] = "".join(texts)
    return reply | {"output": {"message": {"content": list(blocks.values())}}}


def _read_blocks(blocks: list[Object]) -> tuple[list[Part], list[ToolCall]]:
    parts: list[Part] = []
    calls: list[ToolCall] = []
    for kind, value in (entry for block in blocks for entry in block.items()):
        if kind == "text":
            parts.append(value)
        elif kind == "json":
            parts.append(json.dumps(value, ensure_ascii=False))
        elif kind == "citationsContent":
            parts += _read_blocks(value.get("content") or [])[0]
        elif kind == "guardContent" and "text" in value:
            parts.append(value["text"]["text"])
        elif kind == "toolResult":
            _take_result(calls, value)
        elif kind.lower().endswith("tooluse") or (isinstance(value, dict) and "toolUseId" in value):
            read = provider_call if value.get("type") == "server_tool_use" else requested_call
            calls.append(read(value.get("name"), value.get("input"), value.get("toolUseId")))
        elif kind not in ("reasoningContent", "cachePoint"):
            parts.append({"type": kind, kind: without_blobs(value)})
    return parts, calls


def _result_parts(result: Object) -> list[Part]:
    return _read_blocks(result.get("content") or [])[0]


def _take_result(calls: list[ToolCall], result: Object) -> None:
    for call in calls:
        if call.call_id == result.get("toolUseId"):
            call.provider_side, call.executions = True, 1
            call.output = build_message("tool", _result_parts(result))["content"]
            call.status = "failed" if result.get("status") == "error" else "ok"
