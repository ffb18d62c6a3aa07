"""Reads a logged message or reply in OpenAI's, Anthropic's, LangChain's or ShareGPT's form."""

import json
from collections.abc import Mapping
from typing import Any

from ..._util.values import show, to_json
from ...model.answers import content_text, is_message_pair
from ...model.trace import Message, ModelCall
from ..wire.formats.anthropic import Anthropic
from ..wire.formats.base import WireFormat, WireReply
from ..wire.formats.chat import ChatCompletions, read_call, read_chat_message
from ..wire.formats.messages import build_message
from ..wire.formats.responses import Responses
from ..wire.formats.usage import read_openai_usage

_ROLES = {"human": "user", "ai": "assistant", "developer": "system", "gpt": "assistant", "observation": "tool"}
_TYPES = {
    "HumanMessage": "human",
    "AIMessage": "ai",
    "SystemMessage": "system",
    "ToolMessage": "tool",
    "FunctionMessage": "function",
}
_JSON = "application/json"


def fields_of(logged: Any) -> Mapping[str, Any]:
    """Without the wrapping in which LangChain serialises an object."""
    if is_message_pair(logged):
        return {"role": logged[0], "content": logged[1]}
    if not isinstance(logged, dict):
        return {}
    if "from" in logged and "value" in logged:
        return _from_sharegpt(logged)
    if "lc" in logged and "kwargs" in logged:
        return {"type": _TYPES.get(logged["id"][-1], logged["id"][-1]), **logged["kwargs"]}
    return {**logged["data"], "type": logged["type"]} if logged.keys() == {"type", "data"} else logged


def _from_sharegpt(logged: dict[str, Any]) -> dict[str, Any]:
    fields = dict(logged)
    role, text = fields.pop("from"), fields.pop("value")
    if role != "function_call":
        return {**fields, "role": role, "content": text}
    calls = json.loads(text) if isinstance(text, str) else text
    return {**fields, "role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}


def role_of(logged: object) -> str | None:
    """None for what is no message."""
    fields = fields_of(logged)
    role = str(fields.get("role") or ("content" in fields and fields.get("type")))
    role = "assistant" if role == "AIMessageChunk" else _ROLES.get(role, role)
    return role if role in ("system", "user", "assistant", "tool", "function") else None


def read_message(logged: object) -> list[Message]:
    """In OpenAI's form, with each tool result as a message of its own."""
    fields, role = _checked(logged)
    if role == "assistant":
        return [read_reply(logged).message or {"role": role, "content": ""}]
    if role == "user" and isinstance(fields["content"], list):
        return Anthropic().read_message(to_json({"role": role, "content": _as_blocks(fields["content"])}))
    message = read_chat_message({**fields, "role": role})
    return [{**message, "status": "error"} if fields.get("status") == "error" else message]


def input_of(message: Message) -> object:
    """What a user's message holds: its text, or the whole message if it has more than text."""
    return message["content"] if isinstance(message["content"], str) else message


def is_response(logged: object) -> bool:
    """Whether it is a whole response of OpenAI's Chat Completions or Responses."""
    if not isinstance(logged, dict):
        return False
    choices = logged.get("choices")
    if isinstance(choices, list) and any(isinstance(choice, dict) and "message" in choice for choice in choices):
        return True
    return logged.get("object") == "response"


def is_reply(logged: object) -> bool:
    return role_of(logged) == "assistant" or is_response(logged)


def read_reply(logged: Any) -> WireReply:
    """From an assistant's message, which may have `model` and `usage`, or from a whole response."""
    reader: WireFormat
    if is_response(logged):
        reader = ChatCompletions() if "choices" in logged else Responses()
        return reader.read_reply(to_json(logged), _JSON)
    fields, _ = _checked(logged)
    if "role" not in fields:
        return _read_langchains(fields)
    content, usage = fields.get("content"), fields.get("usage") or {}
    has_anthropics_usage = "input_tokens" in usage and "total_tokens" not in usage
    has_openai_calls = fields.get("tool_calls") or fields.get("function_call")
    if (isinstance(content, list) or has_anthropics_usage) and not has_openai_calls:
        blocks = _as_blocks(content if isinstance(content, list) else [content or ""])
        reply = Anthropic().read_reply(to_json({**fields, "content": blocks}), _JSON)
        if not has_anthropics_usage:
            reply.usage = read_openai_usage(usage)
        return reply
    calls = [{"arguments": call["args"], **call} if "args" in call else call for call in fields.get("tool_calls") or ()]
    choice = {"message": {**fields, "tool_calls": calls}, "finish_reason": fields.get("finish_reason")}
    body = {"choices": [choice], "model": fields.get("model"), "usage": usage}
    return ChatCompletions().read_reply(to_json(body), _JSON)


def model_call(reply: WireReply, prompt: list[Message], name: object = None) -> ModelCall:
    return ModelCall(
        name=str(name or reply.model or ""),
        model=reply.model,
        messages=prompt,
        output=reply.message,
        usage=reply.usage,
        billed_usd=reply.billed_usd,
        finish_reason=reply.finish_reason,
        tier=reply.tier,
    )


def _as_blocks(content: list[object]) -> list[object]:
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]


def _read_langchains(fields: Mapping[str, Any]) -> WireReply:
    from langchain_core.messages import AIMessage

    from ..langchain.replies import billed_cost, read_usage, requested_calls, to_message

    message = AIMessage(**{**fields, "type": "ai"})
    details = message.response_metadata
    output = {**to_message(message), "content": content_text(message.content)}
    calls = requested_calls(message)
    if not calls and (function := message.additional_kwargs.get("function_call")):
        calls = [read_call({"function": function})]
        output = build_message("assistant", [output["content"]], calls)
    return WireReply(
        model=details.get("model_name") or details.get("model"),
        message=output,
        tool_calls=calls,
        usage=read_usage(message.usage_metadata) or read_openai_usage(details.get("token_usage")),
        billed_usd=billed_cost(details),
    )


def _checked(logged: object) -> tuple[Mapping[str, Any], str]:
    """A form that is not known may hold tool calls where they would be overlooked."""
    fields, role = fields_of(logged), role_of(logged)
    content = fields.get("content")
    is_known = (
        any(key in fields for key in ("content", "tool_calls", "function_call", "refusal"))
        and not any(value for key, value in fields.items() if key in ("toolCalls", "toolInvocations", "parts"))
        and not (role != "tool" and isinstance(content, list) and any(map(_is_untyped, content)))
    )
    if role is None or not is_known:
        raise ValueError(
            f"{show(logged, 80)} is not a message in OpenAI's, Anthropic's, LangChain's or ShareGPT's form"
        )
    return fields, role


def _is_untyped(block: object) -> bool:
    return isinstance(block, dict) and "type" not in block
