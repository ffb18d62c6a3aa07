"""Infers what a runnable takes, where that is clear, and builds it from a case's input."""

import contextlib
import inspect
import re
import typing
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompts import BasePromptTemplate

from ..._util.classes import class_names
from ..._util.errors import ProctorError
from ..._util.values import as_text, show
from ...model.answers import is_message_pair
from ...model.states import QUESTION_NAMES, likely_inputs
from ...model.trace import Message
from .parts import fields_of, is_graph, layers, unbound

_REMEDY = "or map it yourself with LangChainAgent(runnable, to_input=...)."
_QUESTION_KEYS = QUESTION_NAMES - {"query", "prompt"}
"""In a state that has messages, `query` is more often a search query, and `prompt` a system prompt."""
_LIST_TYPES = ("list", "sequence", "typing.list", "typing.sequence", "collections.abc.sequence")
_READS_OBJECTS = re.compile(r"\.(content|text|tool_calls)\b|\b(Human|AI|Base)Message\b")
_READS_DICTS = re.compile(r"""(\[|\.get\()["'](content|role)["'][\]),]|\.(choices|create|post|dumps)\b""")


def _first_steps(runnable: Any) -> Iterator[Any]:
    """Each part that gets the input just as it is given."""
    yield from layers(runnable)
    if "RunnableSequence" in class_names(core := unbound(runnable)):
        yield from _first_steps(core.first)


class InputShape:
    """Found by inspection and never by trial, since a wrong input often reaches the model empty, with no error."""

    def __init__(self, runnable: Any) -> None:
        steps = list(_first_steps(runnable))
        with_history = next((step for step in steps if "RunnableWithMessageHistory" in class_names(step)), None)
        head = with_history or steps[-1]
        self.session_keys: list[str] = [spec.id for spec in with_history.history_factory_config] if with_history else []
        """The options by which a RunnableWithMessageHistory finds its history."""
        self.takes_previous = False
        """It is an entrypoint that asks for what it saved in its last turn."""
        self.is_model = isinstance(head, BaseLanguageModel)
        self.keys: list[str] = []
        self._required: list[str] = []
        self._text_key: str | None = None
        """Where a text goes, if the runnable takes a mapping whose other keys are unknown."""
        self._mapping_key: str | None = None
        self._takes_message_objects = False
        self._question_keys: list[str] = []
        self._needs_history = False
        if with_history:
            self.is_model = not with_history.input_messages_key and not with_history.history_messages_key
            self._text_key = with_history.input_messages_key
        elif isinstance(head, BasePromptTemplate):
            self._required = head.input_variables
            self.keys = [*head.input_variables, *head.optional_variables]
        elif is_graph(head) and hasattr(head, "builder"):
            self._read_state_graph(head)
        elif is_graph(head):
            self._read_entrypoint(head)
        elif "RunnableAssign" in class_names(head):
            self._text_key = _question_key(runnable, steps)
        elif class_names(head) & {"AgentExecutor", "BaseConversationalRetrievalChain"}:
            self._read_classic_chain(head)

    @property
    def has_messages(self) -> bool:
        return "messages" in self.keys

    def build(self, message: object, history: list[Message], key: str | None = None) -> object:
        """`key` is the one that the message had in its dataset."""
        given = self._fitted(message, history, key)
        if self._needs_history and isinstance(given, dict):
            return {"chat_history": convert_to_messages(history), **given}
        return given

    def with_question(self, given: object, message: object, preset: Collection[str]) -> object:
        """A graph with a key such as `question` beside its messages may read a text from either."""
        text = self._without_other_name(message)
        if not (self.has_messages and isinstance(text, str) and isinstance(given, dict)):
            return given
        return {key: text for key in self._question_keys if key not in preset} | given

    def with_state(self, given: object, state: Mapping[str, object]) -> dict[str, object]:
        """The input together with a case's `state`. Raises if the runnable would drop any of that state."""
        if not isinstance(given, Mapping):
            raise ProctorError("it has a `state`, and the runnable takes no mapping to put that in. Remove it.")
        if self.keys and (dropped := [key for key in state if key not in self.keys]):
            raise ProctorError(f"its `state` has {dropped}, and the agent takes the keys {self.keys}.")
        merged = {**state, **given}
        for key in state.keys() & given.keys():
            if key != "messages":
                raise ProctorError(f"{key!r} is in both its `state` and its input. Keep one.")
            if state[key]:
                merged[key] = [*_as_messages(state[key]), *_as_messages(given[key])]
        return merged

    def _fitted(self, message: object, history: list[Message], key: str | None) -> object:
        if key and key != "messages" and key in (*self.keys, self._text_key) and not history:
            return self._checked({key: message})
        message = self._without_other_name(message)
        if self.is_model:
            return [*history, *_as_messages(message)]
        if self._text_key and not isinstance(message, Mapping):
            return {self._text_key: message}
        if not self.keys:
            return message
        if isinstance(message, Mapping) and not _is_one_message(message):
            return self._checked(self._under_only_key(message))
        if self.has_messages:
            messages: list[Any] = [*history, *_as_messages(message)]
            if self._takes_message_objects:
                messages = convert_to_messages(messages)
            return self._checked({"messages": messages})
        if isinstance(message, str | int | float | list):
            given: dict[str, object] = {self._only_key(message): message}
            if history and not self._needs_history:
                given["chat_history"] = history
            return given
        return message  # The state's own class.

    def _read_state_graph(self, graph: Any) -> None:
        types = fields_of(graph.builder.input_schema)
        self.keys = list(types)
        if len(types) == 1 and _is_mapping_type(*types.values()):
            self._mapping_key = self.keys[0]
        self._question_keys = [key for key in types if key in _QUESTION_KEYS and types[key] in (str, str | None)]
        # `add_messages` turns dicts into message objects. With any other reducer the nodes would get the dicts.
        reducer = getattr(graph.channels.get("messages"), "operator", None)
        if "messages" in types and "add_messages" not in str(reducer):
            self._takes_message_objects = _wants_message_objects(graph, str(types["messages"]))

    def _read_classic_chain(self, chain: Any) -> None:
        remembered = chain.memory.memory_variables if chain.memory else ()
        self.keys = self._required = [key for key in chain.input_keys if key not in remembered] or ["input"]
        if "AgentExecutor" not in class_names(chain) and "chat_history" in self.keys:
            self._needs_history = True
            self._required = [key for key in self.keys if key != "chat_history"]

    def _read_entrypoint(self, graph: Any) -> None:
        """Its function's first parameter says what it takes, by its type or else by its name."""
        bound = next((node.bound for node in graph.nodes.values()), None)
        function = getattr(bound, "func", None) or getattr(bound, "afunc", None)
        if len(graph.nodes) != 1 or function is None:
            return
        first, *others = inspect.signature(function).parameters.values()
        self.takes_previous = any(other.name == "previous" for other in others)
        annotation = str(first.annotation).lower()
        if hasattr(first.annotation, "__required_keys__"):  # A TypedDict.
            self.keys = list(fields_of(first.annotation))
        elif first.annotation is first.empty or annotation.removeprefix("<class '").startswith(_LIST_TYPES):
            self.is_model = "message" in annotation or first.name == "messages"

    def _without_other_name(self, message: object) -> object:
        """The text of `{"question": ...}`, for a runnable that calls it something else."""
        is_known = bool(self.keys or self._text_key or self.is_model)
        if not (is_known and isinstance(message, Mapping) and len(message) == 1):
            return message
        [(name, text)] = message.items()
        is_other_name = name in QUESTION_NAMES and name not in (*self.keys, self._text_key)
        return text if is_other_name and isinstance(text, str) else message

    def _under_only_key(self, message: Mapping[str, object]) -> dict[str, object]:
        """A mapping is itself the value of a graph's one key, if that key holds mappings."""
        if self._mapping_key and self._mapping_key not in message:
            return {self._mapping_key: dict(message)}
        return dict(message)

    def _only_key(self, message: object) -> str:
        keys = self._required or self.keys
        if len(keys) > 1 and not self._required:  # A graph's state also holds what the graph fills in.
            keys = likely_inputs(keys)
        if len(keys) != 1:
            keys = self._required or self.keys
            raise ProctorError(f"the agent takes the keys {keys}, not {show(message)}. Give a mapping, {_REMEDY}")
        return keys[0]

    def _checked(self, given: dict[str, object]) -> dict[str, object]:
        if missing := [key for key in self._required if key not in given]:
            raise ProctorError(f"the input lacks {missing}, which the agent needs. Add that, {_REMEDY}")
        if self.keys and not given.keys() & self.keys:
            raise ProctorError(f"the agent takes the keys {self.keys}, not {list(given)}. Rename them, {_REMEDY}")
        return given


def _wants_message_objects(graph: Any, declared: str) -> bool:
    """Where the type of `messages` does not say, the way that the graph's own functions read them does."""
    if "Message" in declared or "dict" in declared.lower():
        return "Message" in declared
    routers = [branch.path for branches in graph.builder.branches.values() for branch in branches.values()]
    source = ""
    for part in (*(node.runnable for node in graph.builder.nodes.values()), *routers):
        function: Any = getattr(part, "func", None) or getattr(part, "afunc", None)
        with contextlib.suppress(OSError, TypeError):
            source += inspect.getsource(function)
    return bool(_READS_OBJECTS.search(source)) and not _READS_DICTS.search(source)


def _question_key(chain: Any, first_steps: list[Any]) -> str | None:
    """A chain that starts by adding to its input does not say what that is, but its prompts may."""
    if any(getattr(step, "config", {}).get("run_name") == "retrieval_chain" for step in first_steps[:-1]):
        return "input"
    names = {name for prompt in chain.get_prompts() for name in prompt.input_variables} & QUESTION_NAMES
    return names.pop() if len(names) == 1 else None


def _is_mapping_type(kind: object) -> bool:
    kind = typing.get_origin(kind) or kind
    return isinstance(kind, type) and issubclass(kind, Mapping)


def _is_one_message(value: object) -> bool:
    return isinstance(value, BaseMessage) or (isinstance(value, Mapping) and {"role", "content"} <= value.keys())


def _as_messages(value: object) -> list[object]:
    if _is_one_message(value):
        return [value]
    if isinstance(value, Mapping) and isinstance(value.get("messages"), list):
        return list(value["messages"])
    if isinstance(value, list) and value and all(_is_one_message(item) or is_message_pair(item) for item in value):
        return value
    is_blocks = isinstance(value, list) and all(isinstance(item, Mapping) and "type" in item for item in value)
    return [{"role": "user", "content": value if is_blocks else as_text(value)}]
