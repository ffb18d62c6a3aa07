"""The environment variables that functions name. Behind a cache, they may be read before the run or by the agent."""

import ast
import functools
import re
from collections.abc import Iterator, Sequence, Set
from types import CodeType

from ..definitions import source_of
from ..own_code import code_objects

_LOOK_UPS = ("getenv", "environ")
_COPIES = re.compile(r"(?:dict\(|\{\*\*)?(?:os\.)?environ(?:\.copy\(\)|[)}])?")
_COPY: list[tuple[str, str]] = []
"""Stands for a local variable that holds the whole environment."""


def variables_named_in(functions: Sequence[CodeType], attributes: Set[str]) -> set[str]:
    """One that fills a field counts only if other code reads that field. The rest may be the agent's settings."""
    found = set()
    for function in functions:
        for name, field in _variables_in(function):
            others = (other for other in functions if other is not function)
            if not field or field in attributes or any(field in texts_in(other) for other in others):
                found.add(name)
    return found


@functools.lru_cache(maxsize=1024)
def _variables_in(function: CodeType) -> list[tuple[str, str]]:
    if not any(name in _LOOK_UPS for code in code_objects(function) for name in code.co_names):
        return []
    return list(_look_ups_in(ast.parse(source_of(function) or ""), "", {}))


def _look_ups_in(node: ast.AST, field: str, held: dict[str, list[tuple[str, str]]]) -> Iterator[tuple[str, str]]:
    """Each with the key, keyword or attribute that gets its value, if any. `held` has those in local variables."""
    match node:
        case ast.Call(source, [ast.Constant(str(name)), *_]) | ast.Subscript(source, ast.Constant(str(name))):
            is_assigned = isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
            place = ast.unparse(source).removesuffix(".get")
            if not is_assigned and (place.endswith(_LOOK_UPS) or held.get(place) is _COPY):
                yield name, field
        case ast.Assign([ast.Name(local)], value) | ast.AnnAssign(ast.Name(local), _, ast.expr() as value):
            held[local] = _COPY if _COPIES.fullmatch(ast.unparse(value)) else list(_look_ups_in(value, "", held))
            return
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            for target, value in zip(targets, values, strict=False):
                yield from _look_ups_in(ast.Assign([target], value), field, held)
            return
        case ast.Name(local, ast.Load()):
            yield from ((name, inner or field) for name, inner in held.get(local, ()))
        case ast.Dict(keys, values):
            for key, value in zip(keys, values, strict=True):
                yield from _look_ups_in(value, str(key.value) if isinstance(key, ast.Constant) else field, held)
            return
        case ast.keyword(str(name)):
            field = name
        case ast.Assign([ast.Attribute(_, name)]) | ast.AnnAssign(ast.Attribute(_, name)):
            field = name
    for child in ast.iter_child_nodes(node):
        yield from _look_ups_in(child, field, held)


@functools.lru_cache(maxsize=1024)
def texts_in(function: CodeType) -> frozenset[str]:
    return frozenset(each for code in code_objects(function) for each in code.co_consts if isinstance(each, str))
