"""What the built-in scorers share."""

from typing import Any, ClassVar

from ..model.errors import ProctorError
from ..model.result import Score

PASS = Score(1.0, True)


class Scorer:
    """A built-in scorer. Calling it gives a Score, or None if it does not apply to the case."""

    name: str
    instant: ClassVar[bool] = True
    """It is pure and quick, so it needs no thread, timeout, trace or copies of its arguments."""

    def check(self, expected: Any) -> None:
        """Raise ProctorError if this expected value can never be scored. Called before any case runs."""

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({options})"


def fail(reason: str) -> Score:
    return Score(0.0, False, reason)


def share(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ProctorError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return value


def switch(name: str, value: Any) -> bool:
    """The text "no" is true to Python, so it must not get through."""
    if not isinstance(value, bool):
        raise ProctorError(f"{name} must be true or false, not {value!r}.")
    return value


def same(actual: Any, expected: Any) -> bool:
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
