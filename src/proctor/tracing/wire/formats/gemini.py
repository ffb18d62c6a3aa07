"""Google's generateContent, in the Gemini API and in Vertex."""

import json
import re
from typing import Any

from ....model.trace import Message, ToolCall, Usage
from .base import WireFormat, WireReply, WireRequest
from .bodies import OBJECT, Object, decode, model_name, split_request, text_or_none, with_system
from .messages import Part, build_message, provider_call, requested_call, tool_result, with_results, without_blobs
from .streams import is_document, read_events
from .usage import count, settled

_CAPITAL = re.compile("[A-Z]")
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[['\"](.*?)['\"]\]|\[(\d+)\]")
_REFUSED_NAME = re.compile(r"(?:undeclared function: |default_api[.:])([\w.-]+)")
_GROUNDING_TOOLS = {"web": "google_search", "maps": "google_maps", "retrievedContext": "file_search"}


class Gemini(WireFormat):
    def _read_request(self, path: str, body: bytes) -> WireRequest:
        contents, settings = split_request(body, "contents")
        if contents is None:
            raise ValueError("the request has no contents")
        system = settings.pop("systemInstruction", None) or settings.pop("system_instruction", None)
        messages = with_system(system and system.get("parts"), contents, "parts")
        tools = []
        for tool in _listed(settings.get("tools")):
            for kind, value in _snake_cased(tool).items():
                tools += [str(each["name"]) for each in value] if kind == "function_declarations" else [kind]
        return WireRequest(model_name(settings, path), messages, settings, tools)

    def _read_message(self, message: bytes) -> list[Message]:
        content = decode(message, OBJECT)
        parts = [_snake_cased(part) for part in _listed(content.get("parts"))]
        results = [_read_result(part["function_response"]) for part in parts if "function_response" in part]
        role = "assistant" if content.get("role") == "model" else content.get("role") or "user"
        return with_results(results, build_message(role, *_read_parts(parts)))

    def _read_reply(self, body: bytes, content_type: str) -> WireReply:
        events = read_events(body, content_type, OBJECT)
        if not any(event.keys() & {"candidates", "usageMetadata", "promptFeedback", "error"} for event in events):
            raise ValueError("the reply has no candidates")
        reply = WireReply()
        candidates: dict[int, Object] = {}
        usage = None
        for event in events:
            for piece in event.get("candidates") or ():
                candidate = candidates.setdefault(piece.get("index") or 0, {"parts": []})
                candidate["parts"] += (piece.get("content") or {}).get("parts") or ()
                candidate.update((key, value) for key, value in piece.items() if value)
            if blocked := (event.get("promptFeedback") or {}).get("blockReason"):
                reply.finish_reason = text_or_none(blocked)
            # Every chunk may have a running count.
            has_ended = blocked or (candidates and all("finishReason" in each for each in candidates.values()))
            usage = (event.get("usageMetadata") or usage) if has_ended else None
            reply.error = event.get("error") or reply.error
        reply.usage = _read_usage(events[0].get("usageMetadata") if is_document(body) else usage)
        reply.model = text_or_none(events[0].get("modelVersion"))
        reply.id = text_or_none(events[0].get("responseId"))
        reply.tier = text_or_none(usage and usage.get("serviceTier"))
        for _, candidate in sorted(candidates.items()):
            _add_candidate(reply, candidate)
        return reply


def _listed(value: Any) -> list[Any]:
    """Google takes one item in place of a list of one."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def _snake_cased(fields: Object) -> Object:
    """Google takes a key in either spelling."""
    return {
        key if key.islower() else _CAPITAL.sub(r"_\g<0>", key).lower(): value
        for key, value in fields.items()
        if value is not None
    }


def _read_usage(usage: object) -> Usage | None:
    sent, thoughts = count(usage, "promptTokenCount"), count(usage, "thoughtsTokenCount")
    parts = Usage(
        sent + count(usage, "toolUsePromptTokenCount"),
        count(usage, "candidatesTokenCount") + thoughts,
        cache_read=count(usage, "cachedContentTokenCount"),
        reasoning=thoughts,
    )
    return settled(parts, count(usage, "totalTokenCount"))


def _add_candidate(reply: WireReply, candidate: Object) -> None:
    parts, calls = _read_parts([_snake_cased(part) for part in candidate["parts"]])
    if reply.message is None:
        reply.message = build_message("assistant", parts, calls)
        reply.finish_reason = text_or_none(candidate.get("finishReason"))
    if candidate.get("finishReason") in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"):
        error = str(candidate.get("finishMessage") or candidate["finishReason"])
        named = _REFUSED_NAME.search(error)
        calls.append(ToolCall(name=named[1] if named else "?", status="invalid", executions=0, error=error))
    shown = {call.name for call in calls if call.provider_side}
    implied = [call for call in _grounding_calls(candidate) if call.name not in shown]
    reply.tool_calls = [*reply.tool_calls, *implied, *calls]


def _grounding_calls(candidate: Object) -> list[ToolCall]:
    """Built-in tools may leave no part in the reply, but only what they found."""
    calls = []
    pages = (candidate.get("urlContextMetadata") or {}).get("urlMetadata")
    if pages:
        calls.append(provider_call("url_context", {"urls": [page.get("retrievedUrl") for page in pages]}, None, pages))
    grounding = candidate.get("groundingMetadata") or {}
    queries = grounding.get("webSearchQueries") or grounding.get("retrievalQueries")
    sources = grounding.get("groundingChunks") or []
    if queries or (sources and not pages):
        names = (_GROUNDING_TOOLS[kind] for source in sources for kind in source if kind in _GROUNDING_TOOLS)
        calls.append(provider_call(next(names, "google_search"), {"queries": queries or []}, None, sources))
    return calls


def _read_parts(sent: list[Object]) -> tuple[list[Part], list[ToolCall]]:
    parts: list[Part] = []
    calls: list[ToolCall] = []
    for part in sent:
        kind = next((key for key in part if not key.startswith(("thought", "part_", "media_", "video_"))), None)
        value = part.get(kind or "")
        if "text" in part:
            parts.append("" if part.get("thought") else part["text"])
        elif kind is None or kind == "function_response" or not isinstance(value, dict):
            continue
        elif kind == "executable_code":
            calls.append(provider_call("code_execution", value, value.pop("id", None)))
        elif kind == "tool_call":
            name = str(value.get("toolType") or "?").lower().removesuffix("_web")
            calls.append(provider_call(name, value.get("args"), value.get("id")))
        elif kind in ("code_execution_result", "tool_response"):
            _take_result(calls, value)
        elif kind.endswith("_call"):
            if value.get("name") or kind != "function_call" or not calls:
                calls.append(requested_call(value.get("name") or kind, value.get("args"), value.get("id")))
            for piece in value.get("partialArgs") or ():
                _add_argument(calls[-1].args, piece)
        elif not part.get("thought"):
            parts.append({"type": kind, kind: without_blobs(value)})
    return parts, calls


def _take_result(calls: list[ToolCall], result: Object) -> None:
    waiting = (call for call in calls if call.provider_side and call.output is None)
    call = next((call for call in waiting if result.get("id") in (None, call.call_id)), None)
    if call is not None:
        call.output = without_blobs(result.get("output", result.get("response", "")))
        if result.get("outcome", "OUTCOME_OK") != "OUTCOME_OK":
            call.status, call.error = "failed", str(result["outcome"])


def _add_argument(args: Object, piece: Object) -> None:
    """Vertex can stream arguments as values at JSON paths, with a text in several pieces."""
    steps = [int(index) if index else name or quoted for name, quoted, index in _PATH_STEP.findall(piece["jsonPath"])]
    holder: Any = args
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(holder, list) and step == len(holder):
            holder.append(None)
        value = holder[step] if isinstance(holder, list) else holder.get(step)
        if following is not None:
            holder[step] = value or ([] if isinstance(following, int) else {})
            holder = holder[step]
        elif "stringValue" in piece:
            holder[step] = (value or "") + piece["stringValue"]
        else:
            holder[step] = piece.get("numberValue", piece.get("boolValue", value))


def _read_result(result: Object) -> Message:
    """By Google's convention, the tool's value is under `output` or `result`, and its failure under `error`."""
    value = result.get("response")
    failed = isinstance(value, dict) and value.get("error")
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= {"output", "result", "error"}:
        (value,) = value.values()
    text = value if isinstance(value, str) else json.dumps(without_blobs(value), ensure_ascii=False)
    return tool_result([text], result.get("id"), result.get("name"), failed)
