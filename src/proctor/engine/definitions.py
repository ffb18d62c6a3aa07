"""Digests of a scorer's or a fixture's source, by which two runs are known to have been judged alike."""

import ast
import functools
import inspect
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from .._util.classes import values_held_by
from .named_code import SourceCode, named_in
from .own_code import code_objects, digest, file_of, is_own_module

_READS_DOCSTRINGS = {"__doc__", "getdoc"}
_PLAIN_DECORATOR = re.compile(r"\b(?:\w+method|\w*property|\w*cache|\w*contextmanager|dataclass|fixture|traceable)\b")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def digest_of_definition(target: Any) -> str | None:
    """None unless it is the user's own. Bytecode would be simpler, but it differs between versions of Python."""
    return digest_of_sources(sources_of(target))


def digest_of_sources(sources: Iterable[SourceCode]) -> str | None:
    text = "\n".join(source.text for source in sources)
    return _digest_of_code(text) if text else None


@functools.lru_cache(maxsize=64)
def _digest_of_code(text: str) -> str:
    if '"""' in text or "'''" in text:
        tree = ast.parse(text)
        _drop_docstrings(tree)
        text = ast.unparse(tree)
    return digest(text.encode())


def _drop_docstrings(tree: ast.Module) -> None:
    """Except where one may be a prompt: in code that is passed on or decorated, as a judge's schema or tool is."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    uses = [node for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
    names = {node: node.id if isinstance(node, ast.Name) else node.attr for node in uses}
    if not _READS_DOCSTRINGS.isdisjoint(names.values()):
        return
    passed_on = {name for node, name in names.items() if node not in called}
    for node in nodes:
        if not isinstance(node, _Definition) or node.name in passed_on or ast.get_docstring(node) is None:
            continue
        if all(_PLAIN_DECORATOR.search(ast.unparse(decorator)) for decorator in node.decorator_list):
            node.body = node.body[1:] or [ast.Pass()]


def sources_of(target: Any) -> list[SourceCode]:
    """The user's own function or class, and the code that it names or holds, without comments and layout."""
    seen: set[object] = set()
    sources = list(_own_sources(target, seen))
    if sources and sources[0] is None:
        return []
    sources += [source for function in functions_held_by(target) for source in _own_sources(function, seen)]
    return list(filter(None, sources))


def functions_held_by(target: Any) -> list[FunctionType | MethodType]:
    """Those among its arguments or attributes, and the other methods that a method calls."""
    function = target.func if isinstance(target, functools.partial) else target
    values = [*values_held_by(target), *(_methods_called_by(function) if isinstance(function, MethodType) else ())]
    return [value for value in values if isinstance(value, FunctionType | MethodType)]


def _methods_called_by(method: MethodType) -> list[object]:
    methods: list[object] = [method.__func__]
    for function in methods:  # It grows as they are found.
        if isinstance(function, FunctionType):
            named = (getattr(type(method.__self__), name, None) for name in _names_in(function.__code__))
            methods += [each for each in named if isinstance(each, FunctionType | MethodType) and each not in methods]
    return methods


def _own_sources(target: Any, seen: set[object]) -> Iterator[SourceCode | None]:
    target = inspect.unwrap(target.func if isinstance(target, functools.partial) else target)
    target = target.__func__ if isinstance(target, MethodType) else target
    if not isinstance(target, FunctionType | type):
        target = type(target)
    if target in seen or not is_own_module(target.__module__):
        return
    seen.add(target)
    if isinstance(target, type):
        module = sys.modules[target.__module__]
        source, file, namespace = source_of(target), file_of(module), vars(module)
        functions = [member for member in vars(target).values() if isinstance(member, FunctionType)]
    else:
        source, file, namespace = source_of(target.__code__), target.__code__.co_filename, target.__globals__
        functions = [target]
    yield SourceCode(source, file) if source else None
    for base in target.__bases__ if isinstance(target, type) else ():
        yield from _own_sources(base, seen)
    if source:
        yield from named_in(source, file, namespace)
    for function in functions:
        for named in _functions_named_by(function):
            yield from _own_sources(named, seen)


def _functions_named_by(function: FunctionType) -> Iterator[FunctionType]:
    values = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    return (value for value in (*values, *values_held_by(function)) if type(value) is FunctionType)


def _names_in(code: CodeType) -> list[str]:
    return [name for each in code_objects(code) for name in each.co_names]


def source_of(definition: CodeType | type) -> str | None:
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
