"""Finds the code that a definition names, in the user's modules as they are written.

Nothing is imported, so a module that a function imports as it runs reads the same before and after that.
"""

import ast
import contextlib
import dis
import functools
import linecache
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .own_code import code_objects, file_of, is_own_file

_MUTATORS = ("append", "extend", "insert", "add", "update", "setdefault", "remove", "discard", "pop", "clear")
_CONTAINERS = {"list", "dict", "set", "int", "float", "collections", "defaultdict", "Counter", "OrderedDict"}
_CACHED_DEFINITIONS = 4096
_Import = ast.Import | ast.ImportFrom


class SourceCode(NamedTuple):
    text: str
    file: str


def named_in(source: str, file: str, namespace: Mapping[str, Any]) -> list[SourceCode]:
    """The source of each. Values may have changed since they were assigned, or may depend on the machine."""
    reader = _Reader()
    definition = ast.parse(source).body[0]
    reader.follow(definition, file)
    for name in _globals_in(definition):  # A notebook's imports are in other cells.
        if type(value := namespace.get(name)) is ModuleType and is_own_file(file_of(value)):
            attributes = _attributes_of(name, definition)
            reader.look_up(attributes, file_of(value), attributes)
    return sorted(reader.found)


def referred_to(place: str, name: str, import_paths: Sequence[str]) -> list[SourceCode]:
    """The same for `place:name`, with its own source. `place` is a module's name or a file's path."""
    folders = list(map(Path, import_paths))
    if place.endswith(".py"):  # As when it is imported: its own folder, and the one that holds its package.
        parents = Path(place).absolute().parents
        folders[:0] = [parents[0], next(each for each in parents if not (each / "__init__.py").is_file())]
    reader = _Reader(folders)
    for file in [str(Path(place).absolute())] if place.endswith(".py") else _find(place, folders):
        reader.look_up(frozenset([name.partition(".")[0]]), file, frozenset())
    return sorted(reader.found)


def is_written_out(name: str, file: str) -> bool:
    """Whether a module's variable gets all that it holds from literals, as in `[]` or `defaultdict(list)`."""
    statements = [statement for statement, _ in _bindings_of(file).get(name, ())]
    values = (each.value if isinstance(each, ast.Assign | ast.AnnAssign) else None for each in statements)
    return bool(statements) and all(value and _names_in(value) <= _CONTAINERS for value in values)


def _bindings_of(file: str) -> dict[str, list[tuple[ast.stmt, str]]]:
    linecache.checkcache(file)
    return _bindings_in("".join(linecache.getlines(file)))


class _Reader:
    """`folders` are searched for modules before this process's import path."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self.found: set[SourceCode] = set()
        self._seen: set[tuple[object, ...]] = set()
        self._bindings_of = functools.cache(_bindings_of)
        self._find = functools.cache(functools.partial(_find, first=folders))

    def follow(self, definition: ast.stmt, file: str) -> None:
        for name in _globals_in(definition):
            self.look_up(frozenset([name]), file, _attributes_of(name, definition))
        for statement in ast.walk(definition):
            if isinstance(statement, _Import):
                for name, imported in _names_bound_by(statement):
                    self._follow_import(statement, imported, file, _attributes_of(name, definition))

    def look_up(self, names: frozenset[str], file: str, attributes: frozenset[str]) -> None:
        """`attributes` are what may be read from a name that turns out to be a module."""
        bindings = self._bindings_of(file)
        for name in names:
            if (file, name, attributes) in self._seen:
                continue
            self._seen.add((file, name, attributes))
            for statement, imported in (*bindings.get(name, ()), *bindings.get("*", ())):
                if isinstance(statement, _Import):
                    self._follow_import(statement, name if imported == "*" else imported, file, attributes)
                elif (file, name, statement) not in self._seen:
                    self._seen.add((file, name, statement))
                    self.found.add(SourceCode(_spelled(statement, name), file))
                    self.follow(statement, file)

    def _follow_import(self, statement: _Import, name: str, file: str, attributes: frozenset[str]) -> None:
        if isinstance(statement, ast.Import):
            holders, modules = [], self._find(name)
        elif statement.level:
            place = Path(file).absolute().joinpath(*[".."] * statement.level, *(statement.module or "").split("."))
            place = Path(os.path.normpath(place))
            holders, modules = _files_at(place), _files_at(place / name)
        else:
            holders = self._find(statement.module or "")
            modules = self._find(f"{statement.module}.{name}")
        for holder in holders:
            self.look_up(frozenset([name]), holder, attributes)
        for module in modules:
            self.look_up(attributes, module, attributes)


def _find(module: str, first: Sequence[Path]) -> list[str]:
    """Its file, if it is the user's own. Asking Python for a dotted name would import its packages."""
    top, *parts = module.split(".")
    for folder in first:
        if files := _files_at(folder.joinpath(top, *parts)):
            return files
    with contextlib.suppress(ImportError, ValueError):
        if spec := find_spec(top):
            folders = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
            return [file for folder in folders for file in _files_at(Path(folder, *parts))]
    return []


def _files_at(module: Path) -> list[str]:
    """The one that Python would import, if any."""
    files = (str(module / "__init__.py"), f"{module}.py")
    return [file for file in files if is_own_file(file) and os.path.isfile(file)][:1]


@functools.lru_cache(maxsize=_CACHED_DEFINITIONS)
def _globals_in(definition: ast.stmt) -> frozenset[str]:
    """The names that it reads from its module, which its arguments and variables are not."""
    with contextlib.suppress(SyntaxError):  # It has `nonlocal`, and cannot be compiled on its own.
        codes = code_objects(compile(ast.Module([definition], []), "", "exec", dont_inherit=True))
        steps = (step for code in codes for step in dis.get_instructions(code))
        return frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return _names_in(definition)


def _names_in(tree: ast.AST) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def _attributes_of(name: str, definition: ast.stmt) -> frozenset[str]:
    return frozenset(_attributes_by_name(definition).get(name, ()))


@functools.lru_cache(maxsize=_CACHED_DEFINITIONS)
def _attributes_by_name(definition: ast.stmt) -> dict[str, set[str]]:
    """`a.b.c` gives `a` both. A name that also stands alone may be passed on, so it gets every attribute."""
    attributes = [node for node in ast.walk(definition) if isinstance(node, ast.Attribute)]
    by_name: dict[str, set[str]] = {}
    for attribute in attributes:
        root = attribute.value
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name):
            by_name.setdefault(root.id, set()).add(attribute.attr)
    read_from = {attribute.value for attribute in attributes}
    alone = (node.id for node in ast.walk(definition) if isinstance(node, ast.Name) and node not in read_from)
    every = {attribute.attr for attribute in attributes}
    return by_name | dict.fromkeys(alone, every)


@functools.lru_cache(maxsize=_CACHED_DEFINITIONS)
def _spelled(statement: ast.stmt, name: str) -> str:
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        return f"{name} = {ast.unparse(statement.value)}"
    return ast.unparse(statement)


@functools.lru_cache(maxsize=512)
def _bindings_in(source: str) -> dict[str, list[tuple[ast.stmt, str]]]:
    """By name, the module's definitions, assignments and imports. An import comes with the name that it asks for."""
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
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [(statement.name, "")]
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return [(node.id, "") for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
    if isinstance(statement, ast.With | ast.For | ast.AugAssign | ast.Expr):
        return [(name, "") for name in _names_changed_in(statement)]
    return []


def _names_changed_in(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Name(name, ast.Store()) | ast.Subscript(ast.Name(name), _, ast.Store()):
                yield name
            case ast.Attribute(ast.Name(name), method) if method in _MUTATORS:
                yield name
