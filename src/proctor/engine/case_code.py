"""The scorers, fixtures and mock functions that cases bring."""

import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._util.imports import relative_to
from ..model.case import TestCase
from ..model.result import Reader
from ..scorers.registry import split_spec
from .definitions import functions_held_by


class CaseCode(NamedTuple):
    reader: Reader
    code: object
    """A reference, as seen from the working directory, or the object itself."""


def distinct_code(cases: Iterable[TestCase]) -> dict[object, CaseCode]:
    """Each case may bring an object, a partial or a closure of its own. Those made from one source share a key."""
    found: dict[object, CaseCode] = {}
    for case in cases:
        if case.scorers or case.fixture or case.mock_tools:
            for reader, code in _code_of(case):
                if not isinstance(code, str):
                    found[_origin(code), *map(_origin, functions_held_by(code))] = CaseCode(reader, code)
                elif ":" in code:
                    reference = relative_to(Path(case.scorers_folder or ""), code)
                    found[reference] = CaseCode(reader, reference)
    return found


def _origin(code: Any) -> object:
    function = inspect.unwrap(code.func if isinstance(code, functools.partial) else code)
    return function if isinstance(function, type) else getattr(function, "__code__", type(function))


def _code_of(case: TestCase) -> Iterator[CaseCode]:
    for scorer in case.scorers:
        yield CaseCode("scorer", split_spec(scorer)[0] if isinstance(scorer, Mapping) else scorer)
    if case.fixture:
        yield CaseCode("fixture", case.fixture)
    for mock in (case.mock_tools or {}).values():
        if function := mock.get("function"):
            yield CaseCode("mock", function)
