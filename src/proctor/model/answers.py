"""Finds the answer in what an agent returns, so that the question or a tool's output cannot pass for it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from .._util.values import as_text

_ROLES = ("system", "user", "human", "assistant", "ai", "tool")
_EXECUTOR_KEYS = {"input", "chat_history", "intermediate_steps"}
"""What an `AgentExecutor` returns beside its `output`: the inputs that it was given, and its steps."""
_RUN_RESULTS = (("final_output", "new_items"), ("output", "_state"))
"""For the OpenAI Agents SDK and pydantic-ai: the field of a run's result with its answer, and one that marks it."""
_NO_FIELDS = frozenset((str, int, float, bool, list, type(None)))
_PARSED_REPLY = {"raw", "parsed", "parsing_error"}
"""What `with_structured_output(include_raw=True)` gives."""
_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_TEXT_BLOCK_KEYS = {"type", "text", "id", "index", "phase", "annotations", "citations", "extras"}
ANSWER_HOLDERS = frozenset(("value", "output", "final_output", "structured_response", "parsed", "messages", "content"))
"""A mapping with none of these keys is not unwrapped."""


def extract_answer(output: object) -> object:
    """The answer in a message, a list of messages, a graph's state or an executor's result. Else `output` itself.

    A stored output, which is plain data, gives the same answer as the objects did. Never apply this to its own result:
    a structured answer may have fields such as `messages` or `output`.
    """
    if type(output) is str:
        return output
    if isinstance(output, str):  # An output parser's own subclass.
        return str.__str__(output)
    if type(output) is dict and ANSWER_HOLDERS.isdisjoint(output):
        return output
    output = payload(output)
    fields = fields_in(output)
    if name := structured_field(fields):
        return fields[name]
    if fields.keys() == _PARSED_REPLY:
        return reply_in(fields["raw"])
    if has_conversation(fields):
        reply = _reply(fields["messages"][-1])
        if reply is None:  # The graph added no reply, so its answer is in the other keys.
            return {key: value for key, value in fields.items() if key != "messages"}
        return reply
    if "content" in fields and ("response_metadata" in fields or fields.get("role") == "assistant"):
        return content_text(fields["content"])
    if isinstance(output, list | tuple) and is_conversation(output):
        return _reply(output[-1]) or ""
    return content_text(output) if _is_content(output) else output


def payload(output: object) -> object:
    """What LangGraph's GraphOutput or an executor's result holds. Else `output` itself."""
    if type(output) is dict and "value" not in output and "output" not in output:
        return output
    output = graph_value(output)
    is_batch_of_one = isinstance(output, list) and len(output) == 1
    fields = fields_in(output[0] if is_batch_of_one else output)  # type: ignore[index]
    return fields["output"] if _is_executor_result(fields) else output


def structured_field(fields: Mapping[str, Any]) -> str | None:
    """The field in which a framework has put the model's own output, which is the answer as a whole."""
    if fields.get("structured_response") is not None:
        return "structured_response"
    if fields.keys() == _PARSED_REPLY and fields["parsed"] is not None:
        return "parsed"
    return next((name for name, mark in _RUN_RESULTS if name in fields and mark in fields), None)


def graph_value(output: object) -> object:
    """What LangGraph's GraphOutput holds. Else `output` itself."""
    fields = fields_in(output)
    return fields["value"] if fields.keys() == {"value", "interrupts"} else output


def reply_in(value: object) -> object:
    """The text of a message, or of the reply that ends a conversation. Else `value` itself."""
    is_chat = is_conversation(value) if isinstance(value, list | tuple) else is_message(value)
    return extract_answer(value) if is_chat or isinstance(value, str) or _is_content(value) else value


def speaker(message: object) -> str:
    """`user`, `assistant`, or another role such as `tool`."""
    role = _role(_unwrapped(message))
    return {"human": "user", "ai": "assistant"}.get(role, role)


def text_of(message: object) -> str:
    return content_text(_unwrapped(message).get("content"))


def expected_answer(expected: object) -> object:
    """The last reply of a reference that is a conversation, such as `{"messages": [...]}`. Else `expected` itself."""
    messages = expected
    if isinstance(expected, Mapping) and expected.keys() == {"messages"}:
        messages = expected["messages"]
    if not (isinstance(messages, list) and messages):
        return expected
    is_reply = speaker(messages[-1]) == "assistant"
    return (is_reply and text_of(messages[-1])) or expected


def _unwrapped(message: Any) -> Mapping[str, Any]:
    """A message's fields, also from the forms in which LangChain serialises one into a dataset."""
    if is_message_pair(message):
        return {"role": message[0], "content": message[1]}
    fields = fields_in(message)
    if "lc" in fields and "kwargs" in fields:
        return fields_in(fields["kwargs"])
    if fields.keys() == {"type", "data"}:
        return {**fields_in(fields["data"]), "type": fields["type"]}
    return fields


def content_text(content: object) -> str:
    """The text of a message's content, without reasoning, and without commentary if a final answer is marked."""
    if content is None:
        return ""
    if not isinstance(content, list):
        return as_text(content)
    texts = []
    final_texts = []
    for block in content:
        if isinstance(block, str):
            texts.append(block)
        elif isinstance(block, dict) and block.get("type") in ("text", "output_text"):
            texts.append(as_text(block.get("text") or ""))
            if "final_answer" in (block.get("phase"), (block.get("extras") or {}).get("phase")):
                final_texts.append(texts[-1])
    return "".join(final_texts or texts)


def _is_content(value: object) -> bool:
    """A message's blocks without the message: some text, and nothing else but thinking."""
    if not (isinstance(value, list) and all(isinstance(block, dict) for block in value)):
        return False
    said = [block for block in value if block.get("type") not in _THINKING_BLOCKS]
    return bool(said) and all(block.get("type") == "text" and block.keys() <= _TEXT_BLOCK_KEYS for block in said)


def is_message_pair(value: object) -> bool:
    """LangChain's short form of a message: `("user", "Hello")`."""
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES


def fields_in(value: object) -> Mapping[str, Any]:
    """Of a mapping, a pydantic model or a dataclass. Anything else has none."""
    if type(value) in _NO_FIELDS or isinstance(value, type):
        return {}
    if isinstance(value, dict | Mapping):  # The first is far quicker to test.
        return value
    if hasattr(type(value), "model_fields"):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {}


def _is_executor_result(fields: Mapping[str, Any]) -> bool:
    if "output" not in fields or _EXECUTOR_KEYS.isdisjoint(fields):
        return False
    return not (has_conversation(fields) or structured_field(fields))


def is_message(value: object) -> bool:
    fields = _unwrapped(value)
    return "content" in fields and ("response_metadata" in fields or _role(fields) in _ROLES)


def is_conversation(items: Sequence[object]) -> bool:
    """A provider's own items, such as function calls, may come before the reply. Rows of data may look like pairs."""
    if not (items and is_message(items[-1])):
        return False
    ends_in_reply = speaker(items[-1]) == "assistant"
    if is_message_pair(items[-1]):
        return ends_in_reply and all(map(is_message, items))
    return ends_in_reply or all(map(is_message, items))


def has_conversation(fields: Mapping[str, Any]) -> bool:
    """A structured answer may have a list of its own that is called `messages`."""
    messages = fields.get("messages")
    if not (isinstance(messages, list) and messages):
        return False
    return any(map(is_message, reversed(messages))) or (len(fields) == 1 and isinstance(messages[-1], str))


def _role(fields: Mapping[str, Any]) -> str:
    return str(fields.get("role") or fields.get("type"))


def _reply(message: Any) -> object:
    """The text of a conversation's last message, or None if that is the user's."""
    if "content" not in _unwrapped(message):
        return message
    return None if speaker(message) == "user" else text_of(message)
