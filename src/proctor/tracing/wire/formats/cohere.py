"""Cohere's second chat API, whose requests are those of Chat Completions."""

from ....model.trace import Usage
from .base import WireReply, WireRequest
from .bodies import OBJECT, Object, text_or_none
from .chat import ChatCompletions, read_call
from .messages import build_message, read_parts
from .streams import read_events
from .usage import count, settled


class CohereChat(ChatCompletions):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        request = super()._read_request(path, body)
        if not request.model:
            raise ValueError("the request names no model")
        return request

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        events = read_events(body, content_type, OBJECT)
        reply = _joined(events) if events[0].get("type") == "message-start" else events[0]
        calls = [read_call(call) for call in reply["message"].get("tool_calls") or ()]
        usage = reply.get("usage") or {}
        # `tokens` also counts Cohere's own preamble, which is free.
        billed = usage.get("billed_units") or usage.get("tokens")
        return WireReply(
            id=text_or_none(reply.get("id")),
            message=build_message("assistant", read_parts(reply["message"].get("content")), calls),
            tool_calls=calls,
            usage=settled(Usage(count(billed, "input_tokens"), count(billed, "output_tokens"))),
            finish_reason=text_or_none(reply.get("finish_reason")),
            error=reply.get("error"),
        )


def _joined(events: list[Object]) -> Object:
    reply: Object = {"id": events[0].get("id")}
    texts: list[str] = []
    calls: dict[object, Object] = {}
    for event in events:
        kind, delta = event.get("type"), event.get("delta") or {}
        if kind in ("content-start", "content-delta"):
            texts.append(delta["message"]["content"].get("text") or "")
        elif kind == "tool-call-start":
            calls[event.get("index")] = delta["message"]["tool_calls"]
        elif kind == "tool-call-delta":
            function = calls[event.get("index")]["function"]
            piece = delta["message"]["tool_calls"]["function"]["arguments"]
            function["arguments"] = (function.get("arguments") or "") + piece
        elif kind == "message-end":
            reply |= delta
    return reply | {"message": {"content": texts, "tool_calls": list(calls.values())}}
