"""OpenAI's Responses API."""

import itertools
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from ....model.trace import Message, ToolCall
from .base import WireFormat, WireReply, WireRequest
from .bodies import ANY, OBJECT, Object, decode, model_name, split_request, text_or_none, with_system
from .chat import offered_tools
from .messages import Part, build_message, provider_call, read_parts, requested_call, tool_result, without_blobs
from .streams import read_events
from .usage import read_billed_usd, read_openai_usage

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_NOT_CALLS = ("message", "reasoning", "compaction", "mcp_list_tools", "item_reference")
_RESULT_KEYS = ("output", "outputs", "results", "result", "tools")
_NOT_ARGUMENTS = ("type", "id", "call_id", "name", "status", "error", "pending_safety_checks", *_RESULT_KEYS)


class _Head(Struct, gc=False):
    type: str | None = None
    role: str | None = None


_HEAD = Decoder(_Head | str)


class Responses(WireFormat):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        items, settings = split_request(body, "input")
        model = model_name(settings, path)
        has_context = any(settings.get(key) for key in ("prompt", "previous_response_id", "conversation"))
        is_stored_prompt = isinstance(settings.get("prompt"), dict) and "id" in settings["prompt"]
        if not (is_stored_prompt or (model and (items is not None or has_context))):
            raise ValueError("the request has no input for a model")
        messages = with_system(settings.pop("instructions", None), _grouped(items or []))
        return WireRequest(model, messages, settings, offered_tools(settings))

    def _read_message(self, message: bytes) -> list[Message]:
        item = decode(message, ANY)
        if isinstance(item, str):
            return [build_message("user", [item])]
        if isinstance(item, list):
            return [_read_output(item)[0]]
        if item.get("role"):
            return [build_message(item["role"], read_parts(item.get("content")))]
        if item["type"] == "mcp_approval_response" and not item.get("approve"):
            return [tool_result([item.get("reason") or "not approved"], item["approval_request_id"], failed=True)]
        if item["type"].endswith("_output"):
            failed = item.get("status") == "failed"
            return [tool_result(read_parts(_result(item)), item.get("call_id") or item.get("id"), failed=failed)]
        return [build_message("user", [without_blobs(item)])]

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        events = read_events(body, content_type, OBJECT)
        response = _joined(events) if "type" in events[0] and "output" not in events[0] else events[0]
        if "output" not in response and not response.get("error"):
            raise ValueError("the reply has no output")
        has_ended = response.get("status") not in ("queued", "in_progress")
        if response is events[0] and not has_ended:
            raise ValueError("the response runs in the background, so its tool calls are not in this reply")
        message, calls = _read_output(response.get("output") or [])
        usage = response.get("usage") if has_ended else None
        why_incomplete = (response.get("incomplete_details") or {}).get("reason")
        return WireReply(
            model=text_or_none(response.get("model")),
            id=text_or_none(response.get("id")),
            message=message,
            tool_calls=calls,
            usage=read_openai_usage(usage),
            billed_usd=read_billed_usd(usage),
            finish_reason=text_or_none(why_incomplete or response.get("status")),
            tier=text_or_none(response.get("service_tier")),
            error=response.get("error") or None,
        )


def _grouped(items: list[bytes]) -> list[bytes]:
    """One reply is sent back as several items. They are put in an array, to be read as the one message they were."""
    messages: list[bytes] = []
    for is_reply, group in itertools.groupby(items, _is_from_model):
        if is_reply:
            messages.append(b"[%b]" % b",".join(group))
        else:
            messages += group
    return messages


def _is_from_model(item: bytes) -> bool:
    head = decode(item, _HEAD)
    if isinstance(head, str):
        return False
    if head.role:
        return head.role == "assistant"
    return not (head.type or "").endswith(("_output", "_response"))


def _joined(events: list[Object]) -> Object:
    """The response of the last event, or as much of it as the stream got to."""
    last = events[-1]
    if last.get("type") in _LAST_EVENTS and last["response"].get("output"):
        return dict(last["response"])
    response: Object = {}
    items: dict[object, Object] = {}
    pieces: dict[object, list[str]] = {}
    for event in events:
        kind, index = event.get("type") or "", event.get("output_index")
        if kind in ("response.output_text.delta", "response.function_call_arguments.delta"):
            pieces.setdefault(index, []).append(event["delta"])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            items[event["item"].get("id") if index is None else index] = event["item"]
            pieces.pop(index, None)
        elif kind in _LAST_EVENTS:
            response |= {
                "status": None,
                **event["response"],
                "error": event["response"].get("error") or response.get("error"),
            }
        elif isinstance(event.get("response"), dict):
            response |= {**event["response"], "usage": None}
        elif kind in ("error", "response.error") or event.get("error"):
            response["error"] = event.get("error") or event
    for index, texts in pieces.items():
        item = items.setdefault(index, {"type": "message"})
        item["content" if item.get("type") == "message" else "arguments"] = "".join(texts)
    if response or items:
        response["output"] = response.get("output") or list(items.values())
    return response


def _read_output(items: list[Object]) -> tuple[Message, list[ToolCall]]:
    parts: list[Part] = []
    calls: list[ToolCall] = []
    for item in items:
        kind = item.get("type") or "message"
        if kind == "message":
            if more := [part for part in read_parts(item.get("content")) if part]:
                parts += ["\n", *more] if parts else more
        elif kind.endswith("_output"):
            _take_result(calls, item)
        elif _is_call(kind, item):
            calls.append(_read_call(kind, item))
    return build_message("assistant", parts, calls), calls


def _is_call(kind: str, item: Object) -> bool:
    if kind in _NOT_CALLS:
        return False
    # OpenRouter names its own tools like `openrouter:web_search`.
    return "call" in kind or ":" in kind or any(key in item for key in ("call_id", "arguments", "action", "name"))


def _read_call(kind: str, item: Object) -> ToolCall:
    name = item.get("name") or kind.removesuffix("_call")
    arguments: Any = item.get("arguments", item.get("action"))
    if arguments is None:
        arguments = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS and value is not None}
        if kind in ("function_call", "custom_tool_call"):
            arguments = {"input": item["input"]} if "input" in item else {}
    is_for_agent = item.get("call_id") and item.get("execution") != "server"
    if is_for_agent or kind in ("function_call", "mcp_approval_request"):
        return requested_call(name, arguments, item.get("call_id") or item.get("id"))
    call_id = item.get("call_id") or item.get("approval_request_id") or item.get("id")
    call = provider_call(name, arguments, call_id, _result(item))
    if item.get("error") or item.get("status") == "failed":
        call.status, call.error = "failed", str(item.get("error") or "failed")
    return call


def _take_result(calls: list[ToolCall], item: Object) -> None:
    """A result in the same reply as its call shows that the provider ran it, as with a hosted shell."""
    call_id = item.get("call_id")
    for call in reversed(calls):
        if call.call_id == call_id or (call_id is None and call.provider_side):
            call.provider_side, call.executions, call.output = True, 1, without_blobs(_result(item))
            call.status = "failed" if item.get("status") == "failed" else "ok"
            return


def _result(item: Object) -> object:
    return next((without_blobs(item[key], key) for key in _RESULT_KEYS if item.get(key) is not None), None)
