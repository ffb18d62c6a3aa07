"""Checks the state that an attempt left behind, and offers it and the fixture to other scorers."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import UNSET

from .._util.differences import expected_and_got
from .._util.errors import ProctorError
from .._util.values import show
from ..model.final_state import StatePath, path_text
from ..model.result import Score
from ..model.state_data import state_data
from .base import PASS, Scorer, fail, same
from .evidence import Evidence

_MAX_DIFFERENCES = 5


class StateScorer(Scorer):
    """A mapping may have more keys than are expected, unless none are. A list has just the expected items, in order."""

    name = "state"
    instant = True

    def __call__(self, final_state: object, expected_state: object) -> Score:
        differences = list(_differences((), final_state, expected_data(expected_state)))
        if not differences:
            return PASS
        if len(differences) > _MAX_DIFFERENCES:
            differences[_MAX_DIFFERENCES:] = [f"and {len(differences) - _MAX_DIFFERENCES:,} more"]
        return fail("; ".join(differences))


def expected_data(expected_state: object) -> Any:
    try:
        return state_data(expected_state)
    except ProctorError as error:
        raise ProctorError(f"expected_state cannot be checked, because {error}.") from None


def _differences(path: StatePath, got: object, want: object) -> Iterator[str]:
    if isinstance(got, dict) and isinstance(want, dict) and want:
        for key, item in want.items():
            if key in got:
                yield from _differences((*path, key), got[key], item)
            else:
                contents = f"has the keys {show(list(got), 100)}" if got else "is empty"
                yield f"{path_text((*path, key))} is missing: {path_text(path)} {contents}"
    elif isinstance(got, list) and isinstance(want, list):
        if len(got) != len(want):
            yield f"at {path_text(path)}, expected a list of {len(want):,}, got one of {len(got):,}: {show(got)}"
            return
        for index, item in enumerate(want):
            yield from _differences((*path, index), got[index], item)
    elif not same(got, want):
        yield f"at {path_text(path)}, {expected_and_got(want, got)}"


def _final_state(evidence: Evidence) -> object:
    if evidence.result is None:
        return None
    return evidence.result.final_state if evidence.result.state else UNSET


def _expected_state(evidence: Evidence) -> object:
    return evidence.case.expected_state or UNSET


def _fixture(evidence: Evidence) -> object:
    return evidence.fixture if evidence.result else None


PARAMETERS: dict[str, Callable[[Evidence], object]] = {
    "final_state": _final_state,
    "expected_state": _expected_state,
    "fixture": _fixture,
}
"""Blank evidence, with no result, is used to ask whether a scorer applies to every case. One that takes `final_state`
or `fixture` does, so those two are None there and not UNSET."""
