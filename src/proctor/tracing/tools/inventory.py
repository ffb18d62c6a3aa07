"""Lists the LangChain tools and graph nodes that an agent can reach, without running any of it.

It follows attributes, containers, closures, and the globals that the agent's own functions name. What the agent makes
while it runs cannot be listed, so it also looks for signs of that.
"""

import dis
import gc
import re
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..._util.classes import class_names

_MOST_OBJECTS = 200_000
_OWN_PACKAGE = __name__.partition(".")[0]
_FRAMEWORKS = ("langchain", "langgraph", "deepagents")
_LIBRARIES = {"langsmith", "pydantic", "pydantic_core", "openai", "anthropic", "httpx", "httpx2", "anyio", "mcp"}
_HOLDERS = ("builtins", "functools", "collections", "types")
"""The standard modules whose objects may hold a part of an agent. The others, such as logging, lead everywhere."""
_MAKER = re.compile(
    r"(as_)?tool|from_function|(get|load|list)_\w*tools|create_\w*(agent|tool|supervisor|swarm)"
    r"|\w*(Tool|ToolNode|Toolkit|Middleware|Graph)|entrypoint|import_module"
)
"""Names in code that makes tools or graphs."""


class Inventory:
    def __init__(self, *roots: object) -> None:
        self.tools: set[str] = set()
        self.classes: set[tuple[str, type]] = set()
        """The name and the class of each tool."""
        self.functions: list[tuple[str, object]] = []
        """The name of each tool with what it was made from."""
        self.tools_of_nodes: set[str] = set()
        """Those that a ToolNode runs."""
        self.nodes: set[str] = set()
        self.mentioned: set[str] = set()
        """Names of functions, and texts in the agent's code. A tool that it makes later has one of these names."""
        self.may_grow = False
        """Whether the agent may make tools or graphs while it runs."""
        self._tool_functions: set[str] = set()
        self._bodies: set[tuple[str, int]] = set()
        self._in_tables: set[tuple[str, int]] = set()
        self._walk(roots)
        self.mentioned -= self._tool_functions
        # An agent that keeps a tool's function under the tool's name calls it directly, as a plain function.
        plain = {name for name, _ in self._bodies & self._in_tables} - self.tools_of_nodes
        self.tools -= plain
        self.mentioned |= plain

    def _walk(self, roots: tuple[object, ...]) -> None:
        seen = {id(root): root for root in roots}
        waiting = deque(roots)
        while waiting and len(seen) < _MOST_OBJECTS:
            for part in self._parts(waiting.popleft()):
                if id(part) not in seen and (gc.is_tracked(part) or type(part) is dict):
                    seen[id(part)] = part
                    waiting.append(part)
        self.may_grow |= bool(waiting)

    def _parts(self, value: Any) -> Iterator[object]:
        """Only types and `__dict__` are read: a lazy proxy imports or connects when it is touched."""
        kind = type(value)
        if kind is FunctionType:
            yield from self._parts_of_function(value)
        elif issubclass(kind, type):
            yield from self._parts_of_class(value)
        elif kind is dict:
            if type(name := value.get("name")) is str:  # A tool's schema, as a model is bound to it.
                self.mentioned.add(name)
            for key, item in list(value.items()):
                if type(item) is FunctionType and type(key) is str:
                    self._in_tables.add((key, id(item)))
                yield item
        elif not issubclass(kind, ModuleType) and kind.__name__ != "frame" and _may_hold_parts(kind):
            self._note(value)
            yield from gc.get_referents(value)

    def _note(self, value: object) -> None:
        names = class_names(value)
        if "BaseTool" in names and "Runnable" in names:
            self._note_tool(value)
        elif "RemoteGraph" in names:  # Its tools and nodes are on a server.
            self.may_grow = True
        elif "ToolNode" in names:
            self.tools_of_nodes.update(getattr(value, "tools_by_name", ()))
        elif "Pregel" in names:
            self.nodes.update(name for name in vars(value)["nodes"] if name != "__start__")
            self.may_grow |= "builder" not in vars(value)  # An entrypoint's tasks are not among its nodes.

    def _note_tool(self, tool: object) -> None:
        fields = vars(tool)
        name = fields["name"]
        self.tools.add(name)
        self.classes.add((name, type(tool)))
        for function in (fields.get("func"), fields.get("coroutine")):
            self.functions.append((name, function))
            self._bodies.add((name, id(function)))
            self._tool_functions.add(getattr(function, "__name__", ""))

    def _parts_of_class(self, kind: type) -> Iterator[object]:
        for each in kind.__mro__:
            if _is_users(each.__module__):
                self.mentioned.add(each.__name__)
                yield from list(vars(each).values())

    def _parts_of_function(self, function: FunctionType) -> Iterator[object]:
        yield from (function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function))
        if not _is_users(function.__globals__.get("__name__")):
            return
        codes = list(_nested(function.__code__))
        names = {name for code in codes for name in code.co_names}
        self.mentioned.update(code.co_name for code in codes)
        self.mentioned.update(text for code in codes for text in _texts(code.co_consts))
        self.may_grow |= any(map(_MAKER.fullmatch, names))
        namespaces = [function.__globals__]
        for module in (name for code in codes for name in _imports(code) if _is_users(name)):
            self.may_grow = True
            namespaces.append(getattr(sys.modules.get(module), "__dict__", {}))
        for namespace in namespaces:
            for value in [namespace[name] for name in names if name in namespace]:
                if type(value) is ModuleType:
                    if _is_users(value.__name__) and all(vars(value) is not each for each in namespaces):
                        namespaces.append(vars(value))
                elif issubclass(type(value), type) and any(each.__name__ == "BaseTool" for each in value.__mro__):
                    self.may_grow = True
                    self.mentioned.update(_default_name(value))
                yield value


def _default_name(tool_class: Any) -> list[str]:
    field = getattr(tool_class, "model_fields", {}).get("name")
    return [field.default] if field and isinstance(field.default, str) else []


def _package(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else "builtins"


def _may_hold_parts(kind: type) -> bool:
    package = _package(kind.__module__)
    if package == _OWN_PACKAGE:
        return kind.__module__.startswith(f"{_OWN_PACKAGE}.agents")
    return package in _HOLDERS or not (package in sys.stdlib_module_names or package in _LIBRARIES)


def _is_users(module: object) -> bool:
    """Whether it is the agent's own code. Of installed packages, that is one which is built on LangChain."""
    package = _package(module)
    if package in sys.stdlib_module_names or package in _LIBRARIES or package == _OWN_PACKAGE:
        return False
    members = getattr(sys.modules.get(str(module)), "__dict__", None)
    if members is None:
        return not package.startswith(_FRAMEWORKS)
    if "-packages" not in str(members.get("__file__")):
        return True
    return not package.startswith(_FRAMEWORKS) and any(map(_is_frameworks, list(members.values())))


def _is_frameworks(value: Any) -> bool:
    owner = value if type(value) is FunctionType or issubclass(type(value), type) else type(value)
    return _package(owner.__module__).startswith(_FRAMEWORKS)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _texts(constants: tuple[object, ...]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple):
            yield from _texts(constant)


def _imports(code: CodeType) -> Iterator[str]:
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
        yield from (each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME")
