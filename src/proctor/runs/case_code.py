"""Digests of the scorers, fixtures and mock functions that cases bring, which a case's digest knows only by name."""

from collections.abc import Sequence

from msgspec.structs import replace

from .._util.classes import placeholder_for
from ..engine.case_code import distinct_code
from ..engine.data_files import data_in_options, data_named_in
from ..engine.definitions import digest_of_sources, sources_of
from ..engine.named_code import referred_to
from ..model.case import TestCase
from ..model.report import Conditions


def with_case_code(conditions: Conditions, cases: Sequence[TestCase], import_paths: Sequence[str]) -> Conditions:
    """References are read and not imported, since this process may not be the agent's."""
    definitions = []
    for _, code in distinct_code(cases).values():
        if isinstance(code, str):
            place, _, name = code.rpartition(":")
            definitions.append((name, referred_to(place, name, import_paths)))
        else:
            definitions.append((placeholder_for(code), sources_of(code)))
    if not definitions:
        return conditions

    found: dict[str, set[str]] = {}
    for name, sources in definitions:
        if known := digest_of_sources(sources):
            found.setdefault(name, set()).add(known)
    data = data_named_in({source for _, sources in definitions for source in sources})
    data |= data_in_options(scorer for case in cases for scorer in case.scorers)
    case_code = {name: sorted(found[name]) for name in sorted(found)}
    return replace(conditions, case_code=case_code, grading_data=conditions.grading_data | data)
