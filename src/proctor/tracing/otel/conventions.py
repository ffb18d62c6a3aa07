"""Reads a span's attributes in the GenAI, OpenInference and OpenLLMetry conventions."""

import contextlib
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from ..._util.values import plain
from ...model.trace import ModelCall, Usage
from ..wire.formats.usage import settled

Attributes = Mapping[str, Any]
Kind = Literal["tool", "model", "embedding", "agent", "retrieval"]

_KINDS: dict[str, Kind] = {
    "execute_tool": "tool",
    "tool": "tool",
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "completion": "model",
    "llm": "model",
    "embeddings": "embedding",
    "embedding": "embedding",
    "invoke_agent": "agent",
    "agent": "agent",
    "retrieval": "retrieval",
    "retriever": "retrieval",
}
_COUNTS = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cache_read": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning": ("gen_ai.usage.reasoning.output_tokens", "llm.token_count.completion_details.reasoning"),
}


def kind_of(attributes: Attributes) -> Kind | None:
    kind = first(
        attributes, "openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type"
    )
    return _KINDS.get(str(kind).lower())


def error_of(description: str | None, attributes: Attributes) -> str:
    return description or str(attributes.get("error.type", "It failed."))


def agent_name(attributes: Attributes) -> str | None:
    name = first(attributes, "gen_ai.agent.name", "agent.name")
    return None if name is None else str(name)


def tool_name(span_name: str, attributes: Attributes) -> str:
    name = first(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    return str(name or span_name.removeprefix("execute_tool "))


def tool_call_id(attributes: Attributes) -> str | None:
    call_id = first(attributes, "gen_ai.tool.call.id", "tool.id")
    return None if call_id is None else str(call_id)


def tool_arguments(attributes: Attributes) -> dict[str, Any]:
    names = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value", "traceloop.entity.input")
    given = parsed(first(attributes, *names))
    if not isinstance(given, dict):
        return {} if given is None else {"input": given}
    if not isinstance(given.get("kwargs"), dict):
        return given
    # The instrumentation wrapped a Python call, and lists its arguments as they were passed.
    schema = parsed(attributes.get("tool.parameters"))
    parameters = schema.get("properties", schema) if isinstance(schema, dict) else ()
    return {**dict(zip(parameters, given.get("args") or (), strict=False)), **given["kwargs"]}


def tool_result(attributes: Attributes) -> object:
    names = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value", "traceloop.entity.output")
    return plain(first(attributes, *names, "anthropic.tool_result.content"))


def model_call(attributes: Attributes) -> ModelCall:
    name = first(attributes, "gen_ai.request.model", "llm.model_name", "embedding.model_name")
    answered_by = attributes.get("gen_ai.response.model")
    return ModelCall(
        name=str(name or ""),
        model=answered_by and str(answered_by),
        usage=_usage(attributes),
        source="embedding" if kind_of(attributes) == "embedding" else None,
    )


def _usage(attributes: Attributes) -> Usage | None:
    found = {field: first(attributes, *names) for field, names in _COUNTS.items()}
    counts = {field: count for field, count in found.items() if isinstance(count, int)}
    total = first(attributes, "gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens")
    total = total if isinstance(total, int) else 0
    if "input_tokens" not in counts or not ("output_tokens" in counts or total or kind_of(attributes) == "embedding"):
        return None
    return settled(Usage(**counts), total)


def first(attributes: Attributes, *names: str) -> object:
    return next((attributes[name] for name in names if name in attributes), None)


def parsed(value: object) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return plain(value)
