"""Digests of the scorers, fixtures and mock functions that cases bring, which a case's digest knows only by name."""

import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .._util.classes import placeholder_for
from .._util.imports import relative_to
from ..engine.data_files import data_named_in
from ..engine.definitions import digest_of_sources, functions_held_by, sources_of
from ..engine.named_code import referred_to
from ..model.case import TestCase
from ..model.report import Conditions
from ..scorers.registry import split_spec


def with_case_code(conditions: Conditions, cases: Iterable[TestCase], import_paths: Sequence[str]) -> Conditions:
    """References are read and not imported, since this process may not be the agent's."""
    references: set[str] = set()
    objects: dict[object, object] = {}
    for case in cases:
        if case.scorers or case.fixture or case.mock_tools:
            for code in _code_of(case):
                if isinstance(code, str):
                    references.add(relative_to(Path(case.scorers_folder or ""), code))
                else:  # Each case may bring an object, a partial or a closure of its own, made from the same source.
                    objects[_origin(code), *map(_origin, functions_held_by(code))] = code

    definitions = [(placeholder_for(code), sources_of(code)) for code in objects.values()]
    for place, _, name in (reference.rpartition(":") for reference in references):
        if place:
            definitions.append((name, referred_to(place, name, import_paths)))

    found: dict[str, set[str]] = {}
    for name, sources in definitions:
        if known := digest_of_sources(sources):
            found.setdefault(name, set()).add(known)
    data = data_named_in({source for _, sources in definitions for source in sources})
    case_code = {name: sorted(found[name]) for name in sorted(found)}
    return replace(conditions, case_code=case_code, grading_data=conditions.grading_data | data)


def _origin(code: Any) -> object:
    function = inspect.unwrap(code.func if isinstance(code, functools.partial) else code)
    return function if isinstance(function, type) else getattr(function, "__code__", type(function))


def _code_of(case: TestCase) -> Iterator[object]:
    for scorer in case.scorers:
        yield split_spec(scorer)[0] if isinstance(scorer, Mapping) else scorer
    yield from filter(None, (case.fixture, *(mock.get("function") for mock in (case.mock_tools or {}).values())))
