"""Compares the last number in the answer with the last in the expected value."""

import math
from decimal import Decimal

from msgspec import UNSET

from .._util.errors import ProctorError, unknown
from .._util.values import as_text, show
from ..model.answers import expected_answer
from ..model.result import Score
from ..model.texts import texts_in, without_keys
from .base import PASS, Scorer, fail, reads_answer
from .number_text import Number, last_number

_FLOAT_NOISE = Decimal("1e-12")


class NumericScorer(Scorer):
    """Passes within `tolerance`, or within `relative_tolerance` of the expected number.

    `decimal_mark` settles 1,234 and 1.234. Other numbers, such as 3,5 or 1.234,56, speak for themselves.
    """

    name = "numeric"
    instant = True

    def __init__(self, tolerance: float = 0.0, relative_tolerance: float = 0.0, decimal_mark: str = ".") -> None:
        for value in (tolerance, relative_tolerance):
            if not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise ProctorError(f"A tolerance must be a finite number of 0 or more, not {value!r}.")
        if decimal_mark not in (".", ","):
            raise unknown("decimal mark", decimal_mark, ".,")
        self.tolerance = tolerance
        self.relative_tolerance = relative_tolerance
        self.decimal_mark = decimal_mark

    def check(self, expected: object) -> None:
        self._expected(expected)

    @reads_answer
    def __call__(self, actual: object, expected: object, input: object = UNSET) -> Score:
        wanted, given = self._expected(expected), self._read(actual)
        want = wanted.scaled
        if given is None:
            return fail(f"expected {want}, but there is no number, or a choice of two, in {show(as_text(actual))}")
        if self._is_near(given.scaled, want):
            return PASS
        # "How many millions?" has 3 for an answer, and "3 million" gives it. "How many?" does not.
        is_scale_asked = given.scale and (input is UNSET or given.scale in as_text(input).casefold())
        if is_scale_asked and not wanted.scale and self._is_near(given.value, want):
            return PASS
        return fail(f"expected {want}, but the last number is {given.scaled} in {show(as_text(actual))}")

    def _is_near(self, got: Decimal, want: Decimal) -> bool:
        allowed = max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(want))
        if got != got.to_integral_value() or want != want.to_integral_value():
            allowed += _FLOAT_NOISE * abs(want)
        return abs(got - want) <= allowed

    def _expected(self, expected: object) -> Number:
        if (number := self._read(expected_answer(expected), is_reference=True)) is None:
            raise ProctorError(
                f"the numeric scorer finds no number in the expected value {show(expected)}, or several."
            )
        return number

    def _read(self, value: object, *, is_reference: bool = False) -> Number | None:
        decimal_mark = self.decimal_mark if isinstance(value, str) else "."
        text = "\n".join(map(without_keys, texts_in(value)))  # A key's digits are no part of the answer.
        return last_number(text, decimal_mark, is_reference=is_reference)
