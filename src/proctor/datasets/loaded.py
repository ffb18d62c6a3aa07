"""Cases together with what a run should say about how they were read."""

from collections.abc import Iterable, Sequence

from .._util.values import shorten
from ..model.case import TestCase

_MOST_NAMES = 20


class LoadedCases(list[TestCase]):
    def __init__(self, cases: Iterable[TestCase] = (), extras: Sequence[str] = (), notes: Sequence[str] = ()) -> None:
        super().__init__(cases)
        self.extras = list(extras)
        """The columns that named no field."""
        self.notes = list(notes)


def with_notes_of(source: object, cases: list[TestCase]) -> list[TestCase]:
    """For a copy or a selection of `source`."""
    return LoadedCases(cases, source.extras, source.notes) if isinstance(source, LoadedCases) else cases


def notes_on(cases: Sequence[TestCase]) -> list[str]:
    if not isinstance(cases, LoadedCases):
        return []
    kept = [name for name in cases.extras if any(case.metadata.get(name) is not None for case in cases)]
    if not kept:
        return cases.notes
    names = ", ".join(shorten(name, 40) for name in kept[:_MOST_NAMES])
    more = f" and {len(kept) - _MOST_NAMES} more" if len(kept) > _MOST_NAMES else ""
    return [*cases.notes, f"Kept as metadata, which is not put to the agent or checked: {names}{more}."]
