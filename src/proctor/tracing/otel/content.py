"""Reads the messages and documents in a span's attributes. Only an import needs them: a live run has the wire."""

from collections import defaultdict
from typing import Any

from ...model.documents import stored_document
from ...model.trace import Message, Retrieval, ToolCall
from ..wire.formats.messages import build_message, provider_call, read_parts, requested_call, tool_result, with_results
from .conventions import Attributes, first, parsed


def prompt(attributes: Attributes) -> list[Message]:
    return [each for message in _messages(attributes, "input") for each in _read(message)[0]]


def reply(attributes: Attributes) -> tuple[Message | None, list[ToolCall]]:
    """The model's message, if it was recorded, and the calls in it."""
    # Some instrumentations give each item of one reply as a message.
    parts = [part for message in _messages(attributes, "output") for part in message["parts"]]
    messages, calls = _read({"role": "assistant", "parts": parts})
    return messages[-1] if parts else None, calls


def offered_tools(attributes: Attributes) -> list[Any]:
    listed = parsed(attributes.get("gen_ai.tool.definitions"))
    if isinstance(listed, list):
        return listed
    schemas = [parsed(tool.get("tool.json_schema")) for tool in _listed(attributes, "llm.tools")]
    return schemas or _listed(attributes, "llm.request.functions")


def retrieval(name: str, attributes: Attributes) -> Retrieval:
    found = parsed(attributes.get("gen_ai.retrieval.documents"))
    if not isinstance(found, list):
        rows = _listed(attributes, "retrieval.documents")
        found = [{key.removeprefix("document."): value for key, value in row.items()} for row in rows]
        found = [{**row, "metadata": parsed(row.get("metadata"))} for row in found]
    query = first(attributes, "gen_ai.retrieval.query.text", "input.value")
    return Retrieval(name=name, query=str(query or ""), output=[stored_document(row) or row for row in found])


def _messages(attributes: Attributes, side: str) -> list[Any]:
    """In the GenAI form. Text that the SDK cut short is no longer JSON, and gives none."""
    messages = parsed(attributes.get(f"gen_ai.{side}.messages"))
    if isinstance(messages, list):
        return messages
    if numbered := _listed(attributes, f"llm.{side}_messages"):
        return list(map(_from_openinference, numbered))
    name = "gen_ai.prompt" if side == "input" else "gen_ai.completion"
    return list(map(_from_openllmetry, _listed(attributes, name)))


def _from_openllmetry(message: Attributes) -> dict[str, Any]:
    role, text = message.get("role", "assistant"), message.get("content")
    if role == "tool":
        return {
            "role": role,
            "parts": [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text}],
        }
    parts = [{"type": "reasoning" if role == "thinking" else "text", "content": text}] if text else []
    parts += [{**call, "type": "tool_call"} for call in _listed(message, "tool_calls")]
    if name := message.get("function_call.name"):
        parts.append({"type": "tool_call", "name": name, "arguments": message.get("function_call.arguments")})
    return {"role": role, "parts": parts}


def _from_openinference(message: Attributes) -> dict[str, Any]:
    role = message.get("message.role", "assistant")
    parts = [
        {"type": part.get("message_content.type", "text"), "content": part.get("message_content.text")}
        for part in _listed(message, "message.contents")
    ]
    if not parts and "message.content" in message:
        parts = [{"type": "text", "content": message["message.content"]}]
    if role == "tool" or "message.tool_call_id" in message:
        call_id, texts = message.get("message.tool_call_id"), [part["content"] or "" for part in parts]
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": texts}]}
    for call in _listed(message, "message.tool_calls"):
        name, arguments = call.get("tool_call.function.name"), call.get("tool_call.function.arguments")
        parts.append({"type": "tool_call", "id": call.get("tool_call.id"), "name": name, "arguments": arguments})
    if name := message.get("message.function_call_name"):
        arguments = message.get("message.function_call_arguments_json")
        parts.append({"type": "tool_call", "name": name, "arguments": arguments})
    return {"role": role, "parts": parts}


def _read(message: dict[str, Any]) -> tuple[list[Message], list[ToolCall]]:
    content, calls, results = [], [], []
    for part in message["parts"]:
        kind = part["type"]
        if kind == "tool_call":
            calls.append(requested_call(part.get("name"), part.get("arguments"), part.get("id")))
        elif kind == "server_tool_call":
            calls.append(provider_call(part.get("name"), part.get(kind), part.get("id")))
        elif kind == "tool_call_response":
            results.append(tool_result(read_parts(first(part, "response", "result")), part.get("id"), part.get("name")))
        elif kind == "text":
            content.append(part.get("content") or "")
        elif kind != "server_tool_call_response":
            content.append(part)
    return with_results(results, build_message(message["role"], read_parts(content), calls)), calls


def _listed(attributes: Attributes, name: str) -> list[dict[str, Any]]:
    """OpenInference and OpenLLMetry spell a list of objects as `name.0.field`."""
    items: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(name):
            number, _, field = key[len(name) + 1 :].partition(".")
            if number.isdecimal():
                items[int(number)][field] = value
    return [items[number] for number in sorted(items)]
