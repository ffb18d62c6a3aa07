"""Digests of a scorer's or a fixture's source, by which two runs are known to have been judged alike."""

import ast
import functools
import inspect
import linecache
import sys
import textwrap
from collections.abc import Iterator, Mapping
from importlib.util import resolve_name
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .own_code import code_objects, digest, file_of, is_own_file, is_own_module

_CONSTANT_CALLS = ("re.compile", "frozenset", "set", "dict", "Decimal")


def digest_of_definition(target: Any) -> str | None:
    """Of the user's own function or class, and the functions and constants that it names, without comments and layout.

    None for any other. Bytecode would be simpler, but it differs between versions of Python.
    """
    sources = list(_own_sources(target, set()))
    if not sources or sources[0] is None:
        return None
    return digest("\n".join(filter(None, sources)).encode())


def _own_sources(target: Any, seen: set[object]) -> Iterator[str | None]:
    target = inspect.unwrap(target.func if isinstance(target, functools.partial) else target)
    target = target.__func__ if isinstance(target, MethodType) else target
    if not isinstance(target, FunctionType | type):
        target = type(target)
    if target in seen or not is_own_module(target.__module__):
        return
    seen.add(target)
    yield _source(target if isinstance(target, type) else target.__code__)
    members = vars(target).values() if isinstance(target, type) else [target]
    for function in (member for member in members if isinstance(member, FunctionType)):
        yield from _constants_named_by(function)
        for named in _functions_named_by(function):
            yield from _own_sources(named, seen)


def _functions_named_by(function: FunctionType) -> Iterator[FunctionType]:
    values = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # Not yet assigned.
            continue
    return (value for value in values if type(value) is FunctionType)


def _names_in(code: CodeType) -> list[str]:
    return [name for each in code_objects(code) for name in each.co_names]


def _constants_named_by(function: FunctionType) -> list[str]:
    """As their modules spell them. Their values may have changed since, or may depend on the machine."""
    code = function.__code__
    return sorted(_constants(code.co_filename, function.__globals__, set(_names_in(code)), set()))


def _constants(file: str, namespace: Mapping[str, Any], names: set[str], seen: set[tuple[int, str]]) -> Iterator[str]:
    """Those of `names`, and those that they are made from, in this module or in another of the user's."""
    linecache.checkcache(file)
    constants, imports = _definitions_in("".join(linecache.getlines(file)))
    names = {name for name in names if (id(namespace), name) not in seen}
    seen.update((id(namespace), name) for name in names)
    for name in sorted(names & constants.keys()):
        yield f"{name} = {ast.unparse(constants[name])}"
        yield from _constants(file, namespace, _names_in_expression(constants[name]), seen)
    sources = [(namespace.get(name), names) for name in sorted(names)]  # As in `limits.LONGEST`.
    for statement in imports:
        module = _module_of(statement, namespace.get("__package__"))
        sources += [(module, {each.name}) for each in statement.names if (each.asname or each.name) in names]
        if statement.names[0].name == "*":
            sources.append((module, names))
    for source, wanted in sources:
        # A package without an `__init__.py` has no file.
        if wanted and type(source) is ModuleType and (is_own_file(file_of(source)) or not file_of(source)):
            yield from _constants(file_of(source), vars(source), wanted, seen)


def _names_in_expression(value: ast.expr) -> set[str]:
    names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    return names | {node.attr for node in ast.walk(value) if isinstance(node, ast.Attribute)}


def _module_of(statement: ast.ImportFrom, package: str | None) -> object:
    try:
        return sys.modules.get(resolve_name("." * statement.level + (statement.module or ""), package))
    except ImportError:
        return None


@functools.lru_cache(maxsize=32)
def _definitions_in(source: str) -> tuple[dict[str, ast.expr], list[ast.ImportFrom]]:
    """By name, the module's assignments of a literal or a regular expression; and what it imports by name."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return {}, []
    constants = {}
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value and _is_literal(statement.value):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for name in (node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)):
                constants[name] = statement.value
    return constants, [statement for statement in statements if isinstance(statement, ast.ImportFrom)]


def _is_literal(value: ast.expr) -> bool:
    """Anything that calls a function may be the agent, or a client, which an edit is meant to change."""
    calls = (node for node in ast.walk(value) if isinstance(node, ast.Call))
    return all(ast.unparse(call.func) in _CONSTANT_CALLS for call in calls)


def _source(definition: CodeType | type) -> str | None:
    # Code objects from two files can be equal.
    return _read_source(definition, getattr(definition, "co_filename", None))


@functools.lru_cache(maxsize=256)
def _read_source(definition: CodeType | type, file: str | None) -> str | None:
    try:
        if isinstance(definition, CodeType) and definition.co_name == "<lambda>":
            return _lambda_source(definition)
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(definition))))
    except (OSError, TypeError, SyntaxError):  # It was typed at a prompt, or cannot be parsed on its own.
        return None


def _lambda_source(code: CodeType) -> str | None:
    """`inspect` gives the whole line that it stands on. It is the innermost lambda round its instructions."""
    places = [(line, column) for line, _, column, end in code.co_positions() if line and end]

    def holds_it(body: ast.expr) -> bool:
        return all((body.lineno, body.col_offset) <= at < (body.end_lineno, body.end_col_offset) for at in places)

    nodes = ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
    around = [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno]
    return next((ast.unparse(node) for node in reversed(around) if holds_it(node.body)), None)
