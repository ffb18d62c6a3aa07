"""A digest of a loaded object's configuration, by which a resume tells that it is still the same agent."""

import contextlib
import dis
import functools
import re
from collections.abc import Iterable, Mapping
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from .._util.classes import class_names
from .own_code import code_objects, digest, file_of, is_own_file, is_own_module

_MAX_DEPTH = 40
_MAX_VALUES = 20_000
CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
_VOLATILE_NAME = re.compile(
    r"(?<![a-z])(port|pid|(?<!model_)id|key|token|secret|password|client|cache|tmp|tmpdir)$", re.I
)
_VOLATILE_TEXT = r"(?:(?<=localhost)|(?<=\.\d)):\d{4,5}\b|0x[0-9a-f]{6,}|[0-9a-f][0-9a-f-]{31,}|/tmp/\S+"
"""What differs from one start to the next: local ports, addresses, UUIDs and temporary files."""
MODEL_OPTIONS = ("model", "model_name", "model_id", "temperature", "instructions", "system_prompt", "prompt")
_LANGCHAIN_CLASSES = {"Runnable", "PregelNode", "BaseMessage", "BaseMessagePromptTemplate", "RunnableMultiActionAgent"}
_LANGCHAIN_OPTIONS = (
    *MODEL_OPTIONS,
    *("deployment_name", "max_tokens", "top_p", "reasoning", "reasoning_effort", "thinking", "model_kwargs"),
    *("nodes", "bound", "kwargs", "first", "middle", "last", "steps", "steps__", "mapper", "branches", "default"),
    *("runnable", "fallbacks", "agent", "llm", "func", "afunc", "coroutine", "tools", "_tools_by_name"),
    *("name", "description", "messages", "template", "partial_variables", "content", "search_kwargs"),
)


def describe_object(value: object) -> str:
    """A digest of what configures an agent, a scorer or a model. Neither running it nor rebuilding it changes that."""
    reader = _ConfigurationReader()
    reader.visit("", value, 0)
    return digest(repr(reader.found).encode())


class _ConfigurationReader:
    """Reads an object's configuration without running any of its code.

    State is left out: whatever the code assigns to once it is built, and lists and dicts, which may grow.
    """

    def __init__(self) -> None:
        self.found: list[tuple[str, object]] = []
        self._seen: dict[int, int] = {}
        self._assigned: dict[str, set[str]] = {"STORE_ATTR": set(), "STORE_DEREF": set(), "STORE_GLOBAL": set()}
        self._read_modules: set[int] = set()

    def visit(self, name: str, value: Any, depth: int, *, is_fixed: bool = False) -> None:
        """`is_fixed` says that a list or dict is known to be configuration."""
        if depth > _MAX_DEPTH or len(self.found) > _MAX_VALUES or _VOLATILE_NAME.search(name):
            return
        kind = type(value)  # `isinstance` would wake a lazy proxy.
        parts: Iterable[tuple[object, object]]
        if kind is re.Pattern:
            value, kind = str(value.pattern), str
        if issubclass(kind, str):
            self.found.append((name, re.sub(_VOLATILE_TEXT, "", value)))
            return
        if value is None or kind in (bool, int, float):
            if not is_volatile_number(value):
                self.found.append((name, value))
            return
        if issubclass(kind, tuple) or (kind is list and (is_fixed or _are_tools(value))):
            parts = enumerate(value)
        elif kind is dict and is_fixed:
            parts = sorted((key, item) for key, item in value.items() if type(key) is str)
        elif issubclass(kind, list | dict | set):
            return
        elif id(value) in self._seen:
            self.found.append((name, self._seen[id(value)]))
            return
        else:
            self._seen[id(value)] = len(self._seen)
            self._visit_object(name, value, depth)
            return
        self.found.append((name, "items"))
        for key, item in parts:
            self.visit(str(key), item, depth + 1, is_fixed=is_fixed)

    def _visit_object(self, name: str, value: Any, depth: int) -> None:
        kind = type(value)
        is_class = issubclass(kind, type)
        self.found.append((name, value.__name__ if is_class or kind is FunctionType else kind.__name__))
        is_fixed = False
        if kind is FunctionType:
            parts = self._of_function(value)
        elif kind is MethodType:
            parts = {"self": value.__self__, "function": value.__func__}
        elif kind is functools.partial:
            parts = {"function": value.func, "arguments": value.args, **value.keywords}
        elif is_class:
            parts = self._of_class(value)
        elif kind is ModuleType:
            return
        elif is_own_module(kind.__module__) or _keeps_its_options(value):
            parts = self._of_instance(value)
        else:
            is_fixed = bool(class_names(value) & _LANGCHAIN_CLASSES)
            options = _LANGCHAIN_OPTIONS if is_fixed else (*MODEL_OPTIONS, "__wrapped__")
            parts = {key: item for key, item in attributes_of(value).items() if key in options}
        for key in sorted(parts, key=str):
            self.visit(str(key), parts[key], depth + 1, is_fixed=is_fixed)

    def _of_function(self, function: FunctionType) -> dict[str, object]:
        code = function.__code__
        is_own = is_own_module(function.__globals__.get("__name__"))
        self._note_assignments(code, self._assigned if is_own else ["STORE_DEREF"])
        changed = self._assigned["STORE_DEREF"].intersection(code.co_freevars)
        parts = {name: value for name, value in held_by(function).items() if name not in changed}
        if is_own:
            self.found.append(("code", _normalized(code)))
            parts = self._globals_used(code, function.__globals__) | parts
        return parts

    def _globals_used(self, code: CodeType, namespace: Mapping[str, object]) -> dict[str, object]:
        """Also those that it reads from another of the user's modules, as in `settings.MODEL`."""
        names = {name for each in code_objects(code) for name in each.co_names}
        used = self._constants(namespace, names)
        for name, value in list(used.items()):
            if type(value) is ModuleType:
                del used[name]
                if is_own_file(file_of(value)):
                    members = self._constants(vars(value), names - self._assigned["STORE_ATTR"])
                    used |= {f"{name}.{key}": item for key, item in members.items() if type(item) is not ModuleType}
        return used

    def _constants(self, namespace: Mapping[str, object], names: set[str]) -> dict[str, object]:
        if id(namespace) not in self._read_modules:
            self._read_modules.add(id(namespace))
            for value in list(namespace.values()):
                if type(value) is FunctionType and value.__globals__ is namespace:
                    self._note_assignments(value.__code__, ["STORE_GLOBAL"])
        wanted = names - self._assigned["STORE_GLOBAL"]
        return {name: namespace[name] for name in wanted if name in namespace and not name.startswith("__")}

    def _of_class(self, kind: type) -> dict[str, object]:
        own = [base for base in reversed(kind.__mro__) if is_own_module(base.__module__)]
        members = {name: member for base in own for name, member in vars(base).items()}
        assigned = assigned_by_methods(kind) | self._assigned["STORE_ATTR"]
        return {
            name: member
            for name, member in members.items()
            if type(member) is FunctionType or not (name.startswith("_") or name in assigned)
        }

    def _of_instance(self, value: object) -> dict[str, object]:
        assigned = assigned_by_methods(type(value)) | self._assigned["STORE_ATTR"]
        parts = {name: item for name, item in attributes_of(value).items() if name not in assigned}
        return parts | {"__class__": type(value)}

    def _note_assignments(self, code: CodeType, operations: Iterable[str]) -> None:
        if code.co_name not in CONSTRUCTORS:
            for operation in operations:
                self._assigned[operation] |= names_assigned(code, operation)


def held_by(function: FunctionType) -> dict[str, object]:
    """Its defaults and enclosed variables."""
    code = function.__code__
    held: dict[str, object] = dict(function.__kwdefaults__ or {})
    held.update(zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            held[name] = cell.cell_contents
    return held


def assigned_by_methods(kind: type) -> set[str]:
    names = set()
    for base in kind.__mro__:
        for name, member in vars(base).items():
            if type(member) is functools.cached_property:
                names.add(name)
            function = member.fget if type(member) is property else member
            while type(function) is FunctionType and name not in CONSTRUCTORS:
                names |= names_assigned(function.__code__, "STORE_ATTR")
                function = vars(function).get("__wrapped__")
    return names


def names_assigned(code: CodeType, operation: str) -> set[str]:
    """The names that the code, or a function inside it, stores to in this way."""
    if operation == "STORE_DEREF" and not code.co_freevars:
        return set()
    suspects = (each for each in code_objects(code) if dis.opmap[operation] in each.co_code[::2])  # `dis` is slow.
    names = {step.argval for each in suspects for step in dis.get_instructions(each) if step.opname == operation}
    return names & set(code.co_freevars) if operation == "STORE_DEREF" else names


def attributes_of(value: object) -> dict[str, object]:
    attributes = {}
    with contextlib.suppress(AttributeError, TypeError):
        attributes.update(object.__getattribute__(value, "__dict__"))
    for name, member in vars(type(value)).items():
        if type(member) is MemberDescriptorType and not name.startswith("__"):  # A slot.
            with contextlib.suppress(AttributeError):
                attributes[name] = member.__get__(value)
    return attributes


def _keeps_its_options(value: object) -> bool:
    """Classes of a library whose attributes can be read like the user's own."""
    if str(type(value).__module__).startswith("proctor."):
        return bool(class_names(value) & {"Agent", "Scorer"})
    return "AgentMiddleware" in class_names(value)


def _are_tools(items: list[object]) -> bool:
    return bool(items) and all(type(item) is FunctionType or "BaseTool" in class_names(item) for item in items)


def is_volatile_number(number: float | None) -> bool:
    """Whether it looks like a timestamp or a random number, and not one that somebody wrote."""
    return number is not None and (abs(number) > 1e9 or round(number, 6) != number)


def _normalized(constant: object) -> object:
    """Without line numbers and addresses, and with sets in a fixed order."""
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, [_normalized(each) for each in constant.co_consts]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
