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

_REMEDY = "or map it yourself with LangChainAgent(runnable, to_input=...)."
_USERS_WORDS = QUESTION_NAMES - {"query", "prompt"}
"""Beside messages, those two are more often a search's query and a system prompt."""
_LIST_TYPES = ("list", "sequence", "typing.list", "typing.sequence", "collections.abc.sequence")
_READS_OBJECTS = re.compile(r"\.(content|text|tool_calls)\b|\b(Human|AI|Base)Message\b")
_READS_DICTS = re.compile(r"""(\[|\.get\()["'](content|role)["'][\]),]|\.(choices|create|post|dumps)\b""")


def unbound(runnable: Any) -> Any:
    """The runnable inside `bind`, `with_config`, `with_retry` and `with_fallbacks`."""
    *_, innermost = layers(runnable)
    return innermost


def layers(runnable: Any) -> Iterator[Any]:
    """Each of those wrappers from the outside in, and then the runnable inside."""
    while runnable is not None:
        yield runnable
        runnable = getattr(runnable, "__dict__", {}).get("bound") or _fallback_head(runnable)


def _first_steps(runnable: Any) -> Iterator[Any]:
    """Each part that gets the input just as it is given."""
    yield from layers(runnable)
    if "RunnableSequence" in class_names(core := unbound(runnable)):
        yield from _first_steps(core.first)


def _fallback_head(runnable: Any) -> Any:
    return runnable.runnable if "RunnableWithFallbacks" in class_names(runnable) else None


def is_graph(runnable: object) -> bool:
    return "Pregel" in class_names(runnable)


class InputShape:
    """Inspected once, and never by trial: a wrong shape often calls the model with nothing, and raises no error."""

    def __init__(self, runnable: Any) -> None:
        steps = list(_first_steps(runnable))
        keeper = next((step for step in steps if "RunnableWithMessageHistory" in class_names(step)), None)
        head = keeper or steps[-1]
        self.session_keys: list[str] = [spec.id for spec in keeper.history_factory_config] if keeper else []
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
        if keeper:
            self.is_model = not keeper.input_messages_key and not keeper.history_messages_key
            self._text_key = keeper.input_messages_key
        elif isinstance(head, BasePromptTemplate):
            self._required = head.input_variables
            self.keys = [*head.input_variables, *head.optional_variables]
        elif is_graph(head) and hasattr(head, "builder"):
            types = fields_of(head.builder.input_schema)
            self.keys = list(types)
            if len(types) == 1 and _is_mapping_type(*types.values()):
                self._mapping_key = self.keys[0]
            self._question_keys = [key for key in types if key in _USERS_WORDS and types[key] in (str, str | None)]
            # `add_messages` makes objects of what it is given. With any other reducer the nodes would get dicts.
            reducer = getattr(head.channels.get("messages"), "operator", None)
            is_converted = "add_messages" in str(reducer)
            if "messages" in types and not is_converted:
                self._takes_message_objects = _wants_message_objects(head, str(types["messages"]))
        elif is_graph(head):
            self._read_entrypoint(head)
        elif "RunnableAssign" in class_names(head):
            self._text_key = _question_key(runnable, steps)
        elif class_names(head) & {"AgentExecutor", "BaseConversationalRetrievalChain"}:
            remembered = head.memory.memory_variables if head.memory else ()
            self.keys = self._required = [key for key in head.input_keys if key not in remembered] or ["input"]
            if "AgentExecutor" not in class_names(head) and "chat_history" in self.keys:
                self._needs_history = True
                self._required = [key for key in self.keys if key != "chat_history"]
        self.has_messages = "messages" in self.keys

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

    def _fitted(self, message: object, history: list[Message], key: str | None) -> object:
        if key and key != "messages" and key in (*self.keys, self._text_key) and not history:
            return self._checked({key: message})
        message = self._without_other_name(message)
        if self.is_model:
            return [*history, *as_messages(message)]
        if self._text_key and not isinstance(message, Mapping):
            return {self._text_key: message}
        if not self.keys:
            return message
        if isinstance(message, Mapping) and not _is_one_message(message):
            return self._checked(self._under_only_key(message))
        if self.has_messages:
            messages: list[Any] = [*history, *as_messages(message)]
            if self._takes_message_objects:
                messages = convert_to_messages(messages)
            return self._checked({"messages": messages})
        if isinstance(message, str | int | float | list):
            given: dict[str, object] = {self._only_key(message): message}
            if history and not self._needs_history:
                given["chat_history"] = history
            return given
        return message  # The state's own class.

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


def fields_of(schema: Any) -> dict[str, object]:
    """The type of each key of a graph's schema."""
    if hasattr(schema, "model_fields"):
        return {name: field.annotation for name, field in schema.model_fields.items()}
    try:
        return typing.get_type_hints(schema)
    except (NameError, TypeError):
        return dict(getattr(schema, "__annotations__", {}))


def _is_mapping_type(kind: object) -> bool:
    kind = typing.get_origin(kind) or kind
    return isinstance(kind, type) and issubclass(kind, Mapping)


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
