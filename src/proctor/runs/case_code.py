"""Digests of the scorers, fixtures and mock functions that cases bring, which a case's digest knows only by name."""

import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._util.classes import placeholder_for
from .._util.imports import relative_to
from ..engine.definitions import digest_of_definition, functions_held_by
from ..engine.named_code import referred_to
from ..engine.own_code import digest
from ..model.case import TestCase
from ..scorers.registry import split_spec


def digests_of_case_code(cases: Iterable[TestCase], import_paths: Sequence[str]) -> dict[str, list[str]]:
    """As `RunInfo.case_code`. References are read and not imported, since this process may not be the agent's."""
    references: set[str] = set()
    objects: dict[object, object] = {}
    for case in cases:
        if case.scorers or case.fixture or case.mock_tools:
            for code in _code_of(case):
                if isinstance(code, str):
                    references.add(relative_to(Path(case.scorers_folder or ""), code))
                else:  # Each case may bring an object, a partial or a closure of its own, made from the same source.
                    objects[_origin(code), *map(_origin, functions_held_by(code))] = code

    found: dict[str, set[str]] = {}
    for reference in references:
        place, _, name = reference.rpartition(":")
        if sources := place and referred_to(place, name, import_paths):
            found.setdefault(name, set()).add(digest("\n".join(sources).encode()))
    for code in objects.values():
        if known := digest_of_definition(code):
            found.setdefault(placeholder_for(code), set()).add(known)
    return {name: sorted(found[name]) for name in sorted(found)}


def _origin(code: Any) -> object:
    function = inspect.unwrap(code.func if isinstance(code, functools.partial) else code)
    return function if isinstance(function, type) else getattr(function, "__code__", type(function))


def _code_of(case: TestCase) -> Iterator[object]:
    for scorer in case.scorers:
        yield split_spec(scorer)[0] if isinstance(scorer, Mapping) else scorer
    yield from filter(None, (case.fixture, *(mock.get("function") for mock in (case.mock_tools or {}).values())))
