"""OpenAI's Chat Completions and its older text completions, as OpenAI and the many compatible servers speak them."""

import json
from collections import defaultdict
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from ....model.trace import Message, ToolCall
from .base import WireFormat, WireReply, WireRequest
from .bodies import ANY, OBJECT, Object, decode, model_name, split_request, text_or_none
from .messages import Part, build_message, parse_arguments, provider_call, read_parts, requested_call, tool_result
from .streams import is_document, read_events
from .usage import read_billed_usd, read_openai_usage


class _Delta(Struct, gc=False):
    content: Any = None
    refusal: Any = None
    tool_calls: list[Object] | None = None
    function_call: Object | None = None
    executed_tools: list[Object] | None = None


class _Choice(Struct, gc=False):
    index: int | None = None
    delta: _Delta | None = None
    message: _Delta | None = None
    text: Any = None
    finish_reason: Any = None
    usage: Any = None
    error: Any = None


class _Chunk(Struct, gc=False):
    id: Any = None
    model: Any = None
    choices: list[_Choice] | None = None
    usage: Any = None
    x_groq: Object | None = None
    service_tier: Any = None
    error: Any = None


_CHUNK = Decoder(_Chunk)


class ChatCompletions(WireFormat):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        messages, settings = split_request(body, "messages")
        if messages is None:
            raise ValueError("the request has no messages")
        return WireRequest(model_name(settings, path), messages, settings, offered_tools(settings))

    def _read_message(self, message: bytes) -> list[Message]:
        return [read_chat_message(decode(message, OBJECT))]

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        chunks = read_events(body, content_type, _CHUNK)
        reply = _Reply(is_stream=not is_document(body))
        reply.add(chunks)
        if not (reply.drafts or reply.error or reply.usage or any(chunk.choices == [] for chunk in chunks)):
            raise ValueError("the reply has no choices")
        is_whole = not reply.is_stream or (body[-32:].rstrip().endswith(b"[DONE]") and not reply.error)
        result = reply.result(is_whole)
        # Azure's first chunk has neither.
        result.id = text_or_none(chunks[0].id or next((chunk.id for chunk in chunks if chunk.id), None))
        result.model = text_or_none(chunks[0].model or next((chunk.model for chunk in chunks if chunk.model), None))
        result.tier = text_or_none(chunks[-1].service_tier or chunks[0].service_tier)
        return result


class TextCompletions(ChatCompletions):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        prompts, settings = split_request(body, "prompt")
        model = model_name(settings, path)
        if prompts is None or not (model or "max_tokens" in settings or path.endswith("/v1/completions")):
            raise ValueError("the request has no prompt for a model")
        return WireRequest(model, as_texts(prompts), settings)

    def _read_message(self, message: bytes) -> list[Message]:
        return [read_text(message)]


def as_texts(items: list[bytes]) -> list[bytes]:
    """An array of numbers is one text, given as tokens."""
    if items and items[0].isdigit():
        return [b"[%b]" % b",".join(items)]
    return items


def read_text(text: bytes) -> Message:
    """A bare prompt, or a text to embed, as the user's message."""
    value = decode(text, ANY)
    if isinstance(value, list) and value and isinstance(value[0], int):
        value = f"[{len(value):,} tokens]"
    return build_message("user", read_parts(value))


def offered_tools(settings: Object) -> list[str]:
    names = []
    for tool in [*(settings.get("tools") or ()), *(settings.get("functions") or ())]:
        kind = tool.get("type") or "function"
        definition = tool.get(kind) or tool
        names.append(str(definition.get("name") or kind))
    if settings.get("web_search_options") is not None:
        names.append("web_search")
    return names


def read_chat_message(message: Object) -> Message:
    role = message["role"]
    parts = read_parts(message.get("content") or message.get("refusal"))
    if role in ("tool", "function"):
        return tool_result(parts, message.get("tool_call_id"), message.get("name") or message.get("tool_name"))
    calls = list(map(read_call, message.get("tool_calls") or ()))
    if message.get("function_call"):
        calls.append(read_call({"function": message["function_call"]}))
    return build_message(role, parts, calls)


def read_call(call: Object) -> ToolCall:
    whole = _Call()
    whole.add(call)
    return whole.result()


def _call_body(call: Object) -> Object:
    """The object with the name and arguments, which is under the name of the call's type."""
    body: Object = call.get(call.get("type") or "function") or call.get("function") or call.get("custom") or call
    return body


class _Call:
    """A tool call, put together from its deltas."""

    def __init__(self) -> None:
        self.index: object = None
        self.id: object = None
        self.kind = ""
        self.name = ""
        self.pieces: list[str] = []
        self.is_free_text = False

    def add(self, delta: Object) -> None:
        body = _call_body(delta)
        if self.index is None:
            self.index = delta.get("index")
        self.id = self.id or delta.get("id")
        self.kind = self.kind or delta.get("type") or ""
        if (name := body.get("name")) and name != self.name:
            self.name += name
        piece = body.get("arguments")
        if piece is None and "input" in body:
            piece = body["input"]
            self.is_free_text = isinstance(piece, str)
        if piece is not None:
            self.pieces.append(piece if isinstance(piece, str) else json.dumps(piece, ensure_ascii=False))

    def goes_on_in(self, delta: Object) -> bool:
        """Some servers give every call the same index, or none, and some repeat the name in every delta."""
        body = _call_body(delta)
        if not (self.name and body.get("name")):
            return True
        if self.id and delta.get("id") and self.id != delta["id"]:
            return False
        last = next((piece for piece in reversed(self.pieces) if piece.strip()), "")
        has_ended = last.rstrip().endswith("}") and parse_arguments("".join(self.pieces)) is not None
        return not (has_ended and (body.get("arguments") or body["name"] != self.name or not delta.get("id")))

    def result(self) -> ToolCall:
        text = "".join(self.pieces)
        name = self.name or (self.kind if self.kind != "function" else None)
        return requested_call(name, {"input": text} if self.is_free_text else text, self.id)


class _Draft:
    """One choice, put together from its deltas."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.calls: list[_Call] = []
        self.executed: dict[object, Object] = {}
        self.finish_reason: object = None

    def add(self, delta: _Delta, is_stream: bool) -> None:
        self.parts += read_parts(delta.content or delta.refusal)
        calls = delta.tool_calls or ([{"function": delta.function_call}] if delta.function_call else [])
        for piece in calls:
            call = self._call_for(piece) if is_stream else None
            if call is None:
                call = _Call()
                self.calls.append(call)
            call.add(piece)
        for tool in delta.executed_tools or ():  # Groq's own tools, each sent again with its output.
            self.executed[tool.get("index", len(self.executed))] = tool

    def _call_for(self, delta: Object) -> _Call | None:
        index = delta.get("index")
        candidates = [call for call in self.calls if index is None or call.index == index]
        if delta.get("id"):
            candidates = [call for call in candidates if call.id == delta["id"]] or candidates
        if candidates and candidates[-1].goes_on_in(delta):
            return candidates[-1]
        return None

    def tool_calls(self) -> list[ToolCall]:
        if not (self.executed or self.calls):
            return []
        executed = [
            provider_call(tool.get("name") or tool.get("type"), tool.get("arguments"), None, tool.get("output"))
            for tool in self.executed.values()
        ]
        return executed + [call.result() for call in self.calls if call.name or call.id or any(call.pieces)]


class _Reply:
    def __init__(self, is_stream: bool) -> None:
        self.is_stream = is_stream
        self.drafts: defaultdict[int, _Draft] = defaultdict(_Draft)
        self.error: object = None
        self.usage: object = None
        self.usage_is_final = False

    def add(self, chunks: list[_Chunk]) -> None:
        drafts, is_stream = self.drafts, self.is_stream
        for chunk in chunks:
            usage = chunk.usage
            for choice in chunk.choices or ():
                draft = drafts[choice.index or 0]
                delta = (choice.delta or choice.message) if is_stream else (choice.message or choice.delta)
                if delta is None:
                    draft.parts += read_parts(choice.text)
                elif delta.tool_calls or delta.function_call or delta.executed_tools or delta.refusal:
                    draft.add(delta, is_stream)
                elif type(delta.content) is str:  # Nearly every chunk of a long stream.
                    draft.parts.append(delta.content)
                elif delta.content:
                    draft.add(delta, is_stream)
                if choice.finish_reason:
                    draft.finish_reason = choice.finish_reason
                    usage = usage or choice.usage
                    self.error = choice.error or self.error
            if chunk.x_groq:
                usage = usage or chunk.x_groq.get("usage")
                self.error = chunk.x_groq.get("error") or self.error
            if usage:
                # Some servers send a running count with every chunk.
                self.usage = usage
                self.usage_is_final = is_stream and bool(drafts) and all(each.finish_reason for each in drafts.values())
            if chunk.error:
                self.error = chunk.error

    def result(self, is_whole: bool) -> WireReply:
        """The message is the first choice's. The agent may act on any choice, so the calls are those of all."""
        reply = WireReply(error=self.error or None)
        calls: list[ToolCall] = []
        for _, draft in sorted(self.drafts.items()):
            calls += draft.tool_calls()
            if reply.message is None:
                reply.message = build_message("assistant", draft.parts, calls)
                reply.finish_reason = text_or_none(draft.finish_reason)
        reply.tool_calls = calls
        if is_whole or self.usage_is_final:
            reply.usage = read_openai_usage(self.usage)
            reply.billed_usd = read_billed_usd(self.usage)
        return reply
