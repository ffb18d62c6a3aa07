"""Ollama's own chat and generate APIs."""

from msgspec.json import encode

from ....model.trace import Message, Usage
from .base import WireFormat, WireReply, WireRequest
from .bodies import OBJECT, decode, split_request, text_or_none, with_system
from .chat import offered_tools, read_call, read_chat_message
from .messages import build_message, placeholder, read_parts
from .streams import read_events
from .usage import count, settled


class OllamaChat(WireFormat):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        messages, settings = split_request(body, "messages")
        if not (messages and text_or_none(settings.get("model"))):
            raise ValueError("the request has no messages for a model")
        return WireRequest(settings["model"], messages, settings, offered_tools(settings))

    def _read_message(self, message: bytes) -> list[Message]:
        sent = decode(message, OBJECT)
        images = [{"type": "image", "data": placeholder(image)} for image in sent.get("images") or ()]
        return [read_chat_message(sent | {"content": read_parts(sent.get("content")) + images})]

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        events = read_events(body, content_type, OBJECT)
        if not events[0].keys() & {"done", "error"}:
            raise ValueError("the reply does not say whether it is done")
        texts, calls = [], []
        for event in events:
            message = event.get("message") or {}
            texts.append(message.get("content") or event.get("response") or "")
            calls += [read_call(call) for call in message.get("tool_calls") or ()]
        last = events[-1]
        reply = WireReply(
            model=text_or_none(events[0].get("model")),
            message=build_message("assistant", texts, calls),
            tool_calls=calls,
            finish_reason=text_or_none(last.get("done_reason")),
            error=last.get("error"),
        )
        if last.get("done") and "prompt_eval_count" in last:
            reply.usage = settled(Usage(count(last, "prompt_eval_count"), count(last, "eval_count")))
        return reply


class OllamaGenerate(OllamaChat):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        prompt, settings = split_request(body, "prompt")
        if not prompt or prompt == [b'""'] or not text_or_none(settings.get("model")):
            raise ValueError("the request has no prompt for a model")
        message = b'{"role":"user","content":%b,"images":%b}' % (prompt[0], encode(settings.pop("images", None)))
        return WireRequest(settings["model"], with_system(settings.pop("system", None), [message]), settings)
