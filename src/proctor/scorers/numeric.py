"""Compares the last number in the answer with the last in the expected value."""

import re
from decimal import Decimal

from .._util.errors import ProctorError, unknown
from .._util.numbers import plain_digits
from .._util.values import as_text, show
from ..model.answers import expected_answer
from ..model.result import Score
from .base import PASS, Scorer, fail, reads_answer

_SAME_SIGNS = str.maketrans("−－＋．٫٬\u00a0\u202f\u2009’", "--+..,''''")
_NUMBER = re.compile(
    r"""
    (?: (?<![A-Za-z\d)%-]) (?P<minus>-) [$€£¥₹]? )?      # not the hyphen of A-12 or 3-5
    (?P<digits> \d+ (?: [.,]\d+ | '\d{3}(?!\d) )* | (?<![\w.]) \.\d+ )
    (?P<exponent> [eE][-+]?\d{1,3}(?!\d) )?
    (?P<slashes> (?:/\d+)* )
    """,
    re.VERBOSE,
)
_FLOAT_NOISE = Decimal("1e-12")


class NumericScorer(Scorer):
    """Passes within `tolerance`, or within `relative_tolerance` of the expected number.

    `decimal_mark` settles 1,234 and 1.234. Other numbers, such as 3,5 or 1.234,56, speak for themselves.
    """

    name = "numeric"
    instant = True

    def __init__(self, tolerance: float = 0.0, relative_tolerance: float = 0.0, decimal_mark: str = ".") -> None:
        for value in (tolerance, relative_tolerance):
            if not isinstance(value, int | float) or not value >= 0:
                raise ProctorError(f"A tolerance must be a number of 0 or more, not {value!r}.")
        if decimal_mark not in (".", ","):
            raise unknown("decimal mark", decimal_mark, ".,")
        self.tolerance, self.relative_tolerance, self.decimal_mark = tolerance, relative_tolerance, decimal_mark

    def check(self, expected: object) -> None:
        self._expected(expected)

    @reads_answer
    def __call__(self, actual: object, expected: object) -> Score:
        want, got = self._expected(expected), self._read(actual)
        if got is None:
            return fail(f"expected {want}, but there is no number in {show(as_text(actual))}")
        allowed = max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(want))
        if got != got.to_integral_value() or want != want.to_integral_value():
            allowed += _FLOAT_NOISE * abs(want)
        if abs(got - want) <= allowed:
            return PASS
        return fail(f"expected {want}, but the last number is {got} in {show(as_text(actual))}")

    def _expected(self, expected: object) -> Decimal:
        if (number := self._read(expected_answer(expected))) is None:
            raise ProctorError(f"the numeric scorer finds no number in the expected value {show(expected)}.")
        return number

    def _read(self, value: object) -> Decimal | None:
        return last_number(as_text(value), self.decimal_mark if isinstance(value, str) else ".")


def last_number(text: str, decimal_mark: str = ".") -> Decimal | None:
    matches = list(_NUMBER.finditer(text.translate(_SAME_SIGNS)))
    if not matches:
        return None
    match = matches[-1]
    _, *denominators = match["slashes"].split("/")
    if denominators and (len(denominators) > 1 or not Decimal(denominators[0])):  # A date, not a fraction.
        return Decimal(denominators[-1])
    digits = plain_digits(match["digits"], decimal_mark)
    if digits is None:  # A list such as 1,2,3, whose last number is its last item.
        digits = re.split("[.,]", match["digits"])[-1].replace("'", "")
    number = Decimal((match["minus"] or "") + digits + (match["exponent"] or ""))
    return number / Decimal(denominators[0]) if denominators else number
