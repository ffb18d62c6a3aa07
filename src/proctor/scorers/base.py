"""The base class of scorers that have a name and options, and what the built-in ones share."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar, cast

from .._util.errors import ProctorError
from ..model.answers import extract_answer
from ..model.result import Score
from ..model.thinking import without_thinking

Call = TypeVar("Call", bound=Callable[..., Score | None])

PASS = Score(1.0, True)
given_answer: ContextVar[object] = ContextVar("given_answer", default=None)
"""The `actual` that a run has passed to a Scorer. A subclass may hand it on to a built-in `__call__`."""


class ScoreWithFigures(Score, frozen=True):
    figures: dict[str, float] = {}  # noqa: RUF012
    """Each is reported as a score of its own, `SCORER_FIGURE`, which decides nothing."""


class Scorer:
    """Calling it gives a Score, or None if it does not apply to the case.

    Its parameters are filled by name, as a function's are. `actual` is the answer, taken out of any message or state.
    """

    name = "scorer"
    instant = False
    """True for one that is pure and cannot hang. It then runs with no timeout, trace or copies of its arguments."""

    def __init_subclass__(cls) -> None:
        # A subclass of a quick scorer may well sleep or call a model, so this is not inherited.
        if "instant" not in vars(cls):
            cls.instant = False
        if cls.name == Scorer.name:
            cls.name = cls.__name__

    def check(self, expected: object) -> None:
        """Raise ProctorError if this expected value can never be scored. Called before any case runs."""

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({options})"


def reads_answer(call: Call) -> Call:
    """For a `__call__` whose first parameter is `actual`, so that users' own code can pass it a message or a state.

    A run has extracted the answer already, and calls `for_answer` instead.
    """

    @functools.wraps(call)
    def extracting(self: Scorer, actual: object, *args: object, **kwargs: object) -> Score | None:
        answer = actual if actual is given_answer.get() else without_thinking(extract_answer(actual))
        return call(self, answer, *args, **kwargs)

    vars(extracting)["for_answer"] = call
    return cast(Call, extracting)


def fail(reason: str) -> Score:
    return Score(0.0, False, reason)


def check_fraction(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ProctorError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return value


def check_threshold(value: object, name: str = "threshold") -> float:
    if check_fraction(name, value) == 0:
        raise ProctorError(f"{name} is 0, which every score reaches. Raise it, or name the score in report_only.")
    return cast(float, value)


def check_flag(name: str, value: object) -> bool:
    """The text "no" is true to Python, so it must not get through."""
    if not isinstance(value, bool):
        raise ProctorError(f"{name} must be true or false, not {value!r}.")
    return value


def same(actual: object, expected: object) -> bool:
    """Equality of plain data, in which True is not 1."""
    if isinstance(expected, dict):
        return (
            isinstance(actual, dict)
            and actual.keys() == expected.keys()
            and all(same(actual[key], item) for key, item in expected.items())
        )
    if isinstance(expected, list):
        return isinstance(actual, list) and len(actual) == len(expected) and all(map(same, actual, expected))
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)
