"""Infers what a runnable takes, where that is clear, and builds it from a case's input."""

import typing
from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate

from ..._util.classes import class_names
from ..._util.errors import ProctorError
from ..._util.values import as_text, show
from ...model.answers import is_message_pair
from ...model.trace import Message

_REMEDY = "or map it yourself with LangChainAgent(runnable, to_input=...)."


def unbound(runnable: Any) -> Any:
    """The runnable inside `bind`, `with_config`, `with_retry` and `with_fallbacks`."""
    while (inner := getattr(runnable, "__dict__", {}).get("bound") or _fallback_head(runnable)) is not None:
        runnable = inner
    return runnable


def _fallback_head(runnable: Any) -> Any:
    return runnable.runnable if "RunnableWithFallbacks" in class_names(runnable) else None


def is_graph(runnable: object) -> bool:
    return "Pregel" in class_names(runnable)


class InputShape:
    """Inspected once, and never by trial: a wrong shape often calls the model with nothing, and raises no error."""

    def __init__(self, runnable: Any) -> None:
        head = unbound(runnable)
        while "RunnableSequence" in class_names(head):
            head = unbound(head.first)
        self.is_model = isinstance(head, BaseLanguageModel)
        self.keys: list[str] = []
        self._required: list[str] = []
        if isinstance(head, BasePromptTemplate):
            self._required = head.input_variables
            self.keys = [*head.input_variables, *head.optional_variables]
        elif is_graph(head) and hasattr(head, "builder"):
            self.keys = _fields(head.builder.input_schema)
        elif "AgentExecutor" in class_names(head):
            self.keys = self._required = head.input_keys or ["input"]
        self.has_messages = "messages" in self.keys

    def build(self, message: object, history: list[Message]) -> object:
        if self.is_model:
            return [*history, *as_messages(message)]
        if not self.keys:
            return message
        if isinstance(message, Mapping) and not _is_one_message(message):
            return self._checked(dict(message))
        if self.has_messages:
            return self._checked({"messages": [*history, *as_messages(message)]})
        if isinstance(message, str | int | float | list):
            given: dict[str, object] = {self._only_key(message): message}
            if history:
                given["chat_history"] = history
            return given
        return message  # The state's own class.

    def _only_key(self, message: object) -> str:
        keys = self._required or self.keys
        if len(keys) != 1:
            raise ProctorError(f"the agent takes the keys {keys}, not {show(message)}. Give a mapping, {_REMEDY}")
        return keys[0]

    def _checked(self, given: dict[str, object]) -> dict[str, object]:
        if missing := [key for key in self._required if key not in given]:
            raise ProctorError(f"the input lacks {missing}, which the agent needs. Add that, {_REMEDY}")
        if not given.keys() & self.keys:
            raise ProctorError(f"the agent takes the keys {self.keys}, not {list(given)}. Rename them, {_REMEDY}")
        return given


def _fields(schema: Any) -> list[str]:
    if hasattr(schema, "model_fields"):
        return list(schema.model_fields)
    try:
        return list(typing.get_type_hints(schema))
    except (NameError, TypeError):
        return list(getattr(schema, "__annotations__", ()))


def _is_one_message(value: object) -> bool:
    return isinstance(value, BaseMessage) or (isinstance(value, Mapping) and {"role", "content"} <= value.keys())


def as_messages(value: object) -> list[object]:
    if _is_one_message(value):
        return [value]
    if isinstance(value, Mapping) and isinstance(value.get("messages"), list):
        return list(value["messages"])
    if isinstance(value, list) and value and all(_is_one_message(item) or is_message_pair(item) for item in value):
        return value
    is_blocks = isinstance(value, list) and all(isinstance(item, Mapping) and "type" in item for item in value)
    return [{"role": "user", "content": value if is_blocks else as_text(value)}]
