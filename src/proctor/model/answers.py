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
_ANSWER_HOLDERS = frozenset(("value", "output", "final_output", "structured_response", "messages", "content"))


def extract_answer(output: object) -> object:
    """The answer in a message, a list of messages, a graph's state or an executor's result. Else `output` itself.

    A stored output, which is plain data, gives the same answer as the objects did. Never apply this to its own result:
    a structured answer may have fields such as `messages` or `output`.
    """
    if type(output) is str:
        return output
    if isinstance(output, str):  # An output parser's own subclass.
        return str.__str__(output)
    if type(output) is dict and _ANSWER_HOLDERS.isdisjoint(output):
        return output
    output = graph_value(output)
    fields = fields_in(output)
    for answer, mark in _RUN_RESULTS:
        if answer in fields and mark in fields:
            return fields[answer]
    if isinstance(output, list) and len(output) == 1 and _is_executor_result(fields_in(output[0])):  # From `batch`.
        fields = fields_in(output[0])
    if _is_executor_result(fields):
        output = fields["output"]
        fields = fields_in(output)
    if isinstance(output, list | tuple) and is_conversation(output):
        return _reply(output[-1]) or ""
    if fields.get("structured_response") is not None:
        return fields["structured_response"]
    if _has_conversation(fields):
        reply = _reply(fields["messages"][-1])
        if reply is None:  # The graph added no message, so its answer is in the other keys.
            return {key: value for key, value in fields.items() if key != "messages"}
        return reply
    if "content" in fields and ("response_metadata" in fields or fields.get("role") == "assistant"):
        return content_text(fields["content"])
    return output


def has_structured_response(output: object) -> bool:
    fields = fields_in(graph_value(output))
    return fields.get("structured_response") is not None or any(fields.keys() >= set(each) for each in _RUN_RESULTS)


def graph_value(output: object) -> object:
    """What LangGraph's GraphOutput holds. Else `output` itself."""
    fields = fields_in(output)
    return fields["value"] if fields.keys() == {"value", "interrupts"} else output


def reply_in(value: object) -> object:
    """The text of a message, or of the reply that ends a conversation. Else `value` itself."""
    is_chat = is_conversation(value) if isinstance(value, list | tuple) else is_message(value)
    return extract_answer(value) if is_chat or isinstance(value, str) else value


def expected_answer(expected: object) -> object:
    """The last reply of a reference that is a conversation, such as `{"messages": [...]}`. Else `expected` itself."""
    messages = expected
    if isinstance(expected, Mapping) and expected.keys() == {"messages"}:
        messages = expected["messages"]
    if not (isinstance(messages, list) and messages):
        return expected
    last = _unwrapped(messages[-1])
    if _role(last) not in ("assistant", "ai"):
        return expected
    return content_text(last.get("content")) or expected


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


def is_message_pair(value: object) -> bool:
    """LangChain's short form of a message: `("user", "Hello")`."""
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES


def fields_in(value: object) -> Mapping[str, Any]:
    """Of a mapping, a pydantic model or a dataclass. Anything else has none."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return {}
    if hasattr(type(value), "model_fields"):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {}


def _is_executor_result(fields: Mapping[str, Any]) -> bool:
    is_graph_state = _has_conversation(fields) or fields.get("structured_response") is not None
    return "output" in fields and bool(fields.keys() & _EXECUTOR_KEYS) and not is_graph_state


def is_message(value: object) -> bool:
    fields = _unwrapped(value)
    return "content" in fields and ("response_metadata" in fields or _role(fields) in _ROLES)


def is_conversation(items: Sequence[object]) -> bool:
    """A provider's own items, such as function calls, may come before the reply. Rows of data may look like pairs."""
    if not (items and is_message(items[-1])):
        return False
    ends_in_reply = _role(_unwrapped(items[-1])) in ("assistant", "ai")
    if is_message_pair(items[-1]):
        return ends_in_reply and all(map(is_message, items))
    return ends_in_reply or all(map(is_message, items))


def _has_conversation(fields: Mapping[str, Any]) -> bool:
    """A structured answer may have a list of its own that is called `messages`."""
    messages = fields.get("messages")
    if not (isinstance(messages, list) and messages):
        return False
    return any(map(is_message, reversed(messages))) or (len(fields) == 1 and isinstance(messages[-1], str))


def _role(fields: Mapping[str, Any]) -> str:
    return str(fields.get("role") or fields.get("type"))


def _reply(message: Any) -> object:
    """The text of a conversation's last message, or None if that is the user's."""
    fields = _unwrapped(message)
    if "content" not in fields:
        return message
    if _role(fields) in ("user", "human"):
        return None
    return content_text(fields["content"])
