"""Finds the functions and constants that a definition names, in the user's modules as they are written.

Nothing is imported, so a module that a function imports as it runs reads the same before and after that.
"""

import ast
import contextlib
import dis
import functools
import linecache
import os
from collections.abc import Iterator, Mapping
from importlib.util import find_spec, resolve_name
from types import ModuleType
from typing import Any, NamedTuple

from .own_code import code_objects, file_of, is_own_file

_CONSTANT_CALLS = ("re.compile", "frozenset", "set", "dict", "Decimal")
_Import = ast.Import | ast.ImportFrom
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class _Module(NamedTuple):
    file: str
    package: str | None


def named_in(source: str, file: str, namespace: Mapping[str, Any]) -> list[str]:
    """The source of each. Values may have changed since they were assigned, or may depend on the machine."""
    reader = _Reader()
    definition = ast.parse(source).body[0]
    reader.follow(definition, _Module(file, namespace.get("__package__")))
    for name in _globals_in(definition):  # A notebook's imports are in other cells.
        if type(value := namespace.get(name)) is ModuleType and is_own_file(file_of(value)):
            attributes = _attributes_in(definition)
            reader.look_up(attributes, _Module(file_of(value), value.__package__), attributes)
    return sorted(reader.found)


class _Reader:
    def __init__(self) -> None:
        self.found: set[str] = set()
        self._seen: set[tuple[_Module, str, frozenset[str]]] = set()

    def follow(self, definition: ast.stmt, module: _Module) -> None:
        attributes = _attributes_in(definition)
        self.look_up(_globals_in(definition), module, attributes)
        for statement in ast.walk(definition):
            if isinstance(statement, _Import):
                for alias in statement.names:
                    self._follow_import(statement, alias.name, module, attributes)

    def look_up(self, names: frozenset[str], module: _Module, attributes: frozenset[str]) -> None:
        """`attributes` are what may be read from a name that turns out to be a module."""
        linecache.checkcache(module.file)
        bindings = _bindings_in("".join(linecache.getlines(module.file)))
        for name in names:
            if (module, name, attributes) in self._seen:
                continue
            self._seen.add((module, name, attributes))
            for statement, imported in (*bindings.get(name, ()), *bindings.get("*", ())):
                if isinstance(statement, _Import):
                    self._follow_import(statement, name if imported == "*" else imported, module, attributes)
                else:
                    self.found.add(_spelled(statement, name))
                    self.follow(statement, module)

    def _follow_import(self, statement: _Import, name: str, module: _Module, attributes: frozenset[str]) -> None:
        if isinstance(statement, ast.ImportFrom):
            try:
                origin = resolve_name("." * statement.level + (statement.module or ""), module.package)
            except ImportError:
                return
            for source in _find(origin):
                self.look_up(frozenset([name]), source, attributes)
            name = f"{origin}.{name}"
        for source in _find(name):
            self.look_up(attributes, source, attributes)


def _find(name: str) -> Iterator[_Module]:
    """The module, if it is the user's own. Asking for a dotted name would import its packages."""
    top, *parts = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    files = [] if parts else [spec.origin or ""]
    for folder in spec.submodule_search_locations or () if parts else ():
        files += [os.path.join(folder, *parts, "__init__.py"), os.path.join(folder, *parts) + ".py"]
    for file in files:
        if is_own_file(file) and os.path.isfile(file):
            yield _Module(file, name if os.path.basename(file) == "__init__.py" else name.rpartition(".")[0])


def _globals_in(definition: ast.stmt) -> frozenset[str]:
    """The names that it reads from its module, which its arguments and variables are not."""
    with contextlib.suppress(SyntaxError):  # It has `nonlocal`, and cannot be compiled on its own.
        codes = code_objects(compile(ast.Module([definition], []), "", "exec", dont_inherit=True))
        steps = (step for code in codes for step in dis.get_instructions(code))
        return frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return frozenset(node.id for node in ast.walk(definition) if isinstance(node, ast.Name))


def _attributes_in(definition: ast.stmt) -> frozenset[str]:
    return frozenset(node.attr for node in ast.walk(definition) if isinstance(node, ast.Attribute))


def _spelled(statement: ast.stmt, name: str) -> str:
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        return f"{name} = {ast.unparse(statement.value)}"
    return ast.unparse(statement)


@functools.lru_cache(maxsize=32)
def _bindings_in(source: str) -> dict[str, list[tuple[ast.stmt, str]]]:
    """By name, the module's functions, constants and imports. An import comes with the name that it asks for."""
    bindings: dict[str, list[tuple[ast.stmt, str]]] = {}
    with contextlib.suppress(SyntaxError):
        for statement in _at_top_level(ast.parse(source).body):
            for name, imported in _names_bound_by(statement):
                bindings.setdefault(name, []).append((statement, imported))
    return bindings


def _at_top_level(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        yield statement
        if isinstance(statement, ast.Try):
            yield from _at_top_level([*statement.body, *(each for block in statement.handlers for each in block.body)])
        if isinstance(statement, ast.If) and "__name__" not in ast.unparse(statement.test):
            yield from _at_top_level([*statement.body, *statement.orelse])


def _names_bound_by(statement: ast.stmt) -> list[tuple[str, str]]:
    if isinstance(statement, _Import):
        return [(alias.asname or alias.name.partition(".")[0], alias.name) for alias in statement.names]
    if isinstance(statement, _Function):
        return [(statement.name, "")]
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value and _is_literal(statement.value):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return [(node.id, "") for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
    return []


def _is_literal(value: ast.expr) -> bool:
    """Anything that calls a function may be the agent, or a client, which an edit is meant to change."""
    calls = (node for node in ast.walk(value) if isinstance(node, ast.Call))
    return all(ast.unparse(call.func) in _CONSTANT_CALLS for call in calls)
