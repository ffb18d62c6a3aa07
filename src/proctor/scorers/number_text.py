"""Reads the last number in a text, as people and models write numbers: in prose, Unicode or LaTeX."""

import decimal
import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from .._util.numbers import plain_digits

_SAME_SIGNS = str.maketrans("−－–‑＋．٫٬\u00a0\u202f\u2009’⁄", "----+..,''''/")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # Citations, unless one stands where the answer would.
        (r"【[^】†]{0,20}†[^】]{0,200}】", ""),
        (r"(?<=[\w.%)\]])(?<!\bis)(?<!\bare)(?<!\bwas)(?<!sqrt) ?\[\^?\d\d?(?:, ?\d\d?)*\]", ""),
        (r"(?i)(?<![\d)] )(?<!false )(?<!true )\b(?:minus|negative) (?=[$€£¥₹]?\d)", "-"),
        # A number that is denied is not the answer.
        (r"(?i)(?:\bnot|n't) \**[$€£¥₹]?-?\d+(?:[.,/]\d+)*", ""),
        (r"(?<=[\d.])\\overline\{(\d+)\}", r"\1" * 20),
        (r"\{([.,])\}|(,)\\!", r"\1\2"),
        (r"(?<=\d)\\[,; ](?=\d{3}(?!\d))", "'"),
        (r"\\(?:text\w*|math\w+|operatorname|mbox)\s*\{([^{}]*)\}", r"\1"),
        (r"\\(?:left|right|displaystyle|!)|\\(?=[$%])", ""),
        (r"\\[,;: ]|'(?!\d{3})", " "),
        (r"(?<=\d)\*\*(?=-?\d)", "^"),
        (r"\*\*", ""),
        (r"\\pi\b", "π"),
        (r"\\sqrt", "√"),
        (r"\\[dtc]?frac\s*(\d)\s*(\d)", r"\\frac{\1}{\2}"),
        (r"\\[dtc]?frac\s*", r"\\frac"),
        (r"(?<![\d/.,])(\d+) (\d{1,2})/(\d{1,2})(?![\d/]|[.,]\d)", r"\1\\frac{\2}{\3}"),
        # The 2 of m^2 or CO_2 is no number of its own.
        (r"(?<=[^\W\dπ])[\^_](?:\{[^{}]{0,20}\}|-?\d+)", ""),
    )
]
_START = re.compile(r"\d|(?<![\w.])\.\d|\\frac|[√π]")
_DIGITS = re.compile(r"(\d+(?:[.,]\d+|'\d{3}(?!\d))*|\.\d+)([eE][-+]?\d{1,3}(?!\d))?")
_DATE = re.compile(r"\d+/\d+(?:/\d+)+")
# Not the hyphen of A-12 or 3-5, nor the bullet of "- 5".
_MINUS = re.compile(r"(?:(?<![A-Za-z\d)%-])-|[=$({] ?- )[$€£¥₹]?$")
_SIGN = re.compile(r"\s*([-+]?)\s*[$€£¥₹]?")
_TIMES = re.compile(r"\s*(?:[×x*·⋅]|\\times|\\cdot)\s*(?=10\^|[√π])| ?(?=[√π])")
_OVER = re.compile(r"/(?=[\d√π(])| / (?=\d)")
_PLUS_A_ROOT = re.compile(r" ?(?=[-+] ?\d*[√π])")
_PLUS = re.compile(r"\s*(?=[-+])")
_MIXED = re.compile(r" ?(?=\\frac\{\d+\}\{\d+\})")
_POWER = re.compile(r"\^(?=[{(]\s*[-+]?[\d\\](?!circ)|[-+]?\d)")
_SCALE = re.compile(r"\s?(thousand|million|billion|trillion)\b", re.IGNORECASE)
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SHORT_SCALE = re.compile(r"(k|m|bn?)\b", re.IGNORECASE)
"""Only after a sum of money, since 300K may be a temperature."""
_SHORT_SCALES = {"k": "thousand", "m": "million", "b": "billion"}
_EQUALS = re.compile(r"(?<![<>!])=|≈|\\approx|####")
_OR = re.compile(r"[\d}π]\W{0,3},? or (?:maybe |perhaps |possibly )?[-$€£¥₹]{0,2}$")
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2}")
_OPERATION = re.compile(r"[<>≤≥≠±]|\w ?[-+]\s*[\d\\√π]|\\(?:pm|[lg]eq?|neq?|log|ln|sin|cos|tan)(?![a-z])")
_BRACKETS = {"{": "}", "(": ")"}
_PI = Decimal("3.141592653589793238462643383279503")
_UNREADABLE = Decimal("NaN")
_CONTEXT = decimal.Context(prec=34, Emax=10_000, Emin=-10_000, traps=[])
_MAX_NESTING = 10
_LONGEST_GROUP = 500


class Number(NamedTuple):
    value: Decimal
    scale: str = ""
    """The word after it that multiplies it, such as "million"."""

    @property
    def scaled(self) -> Decimal:
        return self.value * _SCALES[self.scale] if self.scale else self.value


def last_number(text: str, decimal_mark: str = ".", *, is_reference: bool = False) -> Number | None:
    """The one in the last `\\boxed{}`, if there is one. None also for a formula that has no value, such as x/2.

    A box must hold one number, and so must a reference that is not prose. The 2 of (3, 2) is only a part of it.
    """
    text = _plain(text)
    with decimal.localcontext(_CONTEXT):
        _, box, rest = text.rpartition("\\boxed{")
        if box and (end := _closing(f"{{{rest}", 0)):
            number = _Reader(_EQUALS.split(rest[: end - 1])[-1], decimal_mark).only()
        elif is_reference and not _WORD.search(text):
            number = _Reader(_EQUALS.split(text)[-1], decimal_mark).only()
        else:
            number = _Reader(text, decimal_mark).last_unless_hedged()
    return number if number and number.value.is_finite() else None


def _plain(text: str) -> str:
    if not text.isascii():
        text = text.translate(_SAME_SIGNS)
        text = re.sub("[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda raised: f"^{{{raised[0].translate(_RAISED)}}}", text)
        text = re.sub("[½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞]", _as_latex_fraction, text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _as_latex_fraction(sign: re.Match[str]) -> str:
    numerator, denominator = unicodedata.normalize("NFKC", sign[0]).split("⁄")
    return f"\\frac{numerator}{denominator}"


def _closing(text: str, start: int) -> int | None:
    """Where the bracket that opens at `start` closes."""
    opening = text[start : start + 1]
    closing = _BRACKETS.get(opening)
    if closing is None:
        return None
    depth = 0
    for at, char in enumerate(text[start : start + _LONGEST_GROUP], start):
        if char == opening:
            depth += 1
        elif char == closing:
            depth -= 1
            if not depth:
                return at
    return None


class _Reader:
    def __init__(self, text: str, decimal_mark: str, depth: int = 0) -> None:
        self._text = text
        self._decimal_mark = decimal_mark
        self._depth = depth
        self._at = 0
        self._starts: list[int] = []
        """Where each number that was read begins."""

    def only(self) -> Number | None:
        """None if there are more numbers, or an operation that was not worked out."""
        number = self.last()
        if len(self._starts) != 1:
            return None
        up_to_it = self._text[: self._starts[0] + 1]
        has_unknown = re.search(r"\d[xyz]\b", self._text)
        return None if has_unknown or _OPERATION.search(up_to_it) else number

    def last_unless_hedged(self) -> Number | None:
        """None for "3 or 4", and the number for "1/2 or 0.5"."""
        number = self.last()
        if len(self._starts) > 1 and _OR.search(self._text, self._starts[-2], self._starts[-1]):
            other = _Reader(self._text[: self._starts[-1]], self._decimal_mark).last()
            if number and other and other.scaled not in (number.scaled, number.scaled * 100, number.scaled / 100):
                return None
        return number

    def last(self) -> Number | None:
        number = None
        while start := _START.search(self._text, self._at):
            self._at = start.start()
            if date := self._take(_DATE):
                self._starts += date.span()
                number = Number(Decimal(date[0].rpartition("/")[2]))
                continue
            is_negative = _MINUS.search(self._text, max(0, self._at - 5), self._at)
            value = self._product()
            value = value.copy_negate() if is_negative else value
            while self._take(_PLUS_A_ROOT):
                value += self._signed()
            is_unit = value.is_nan() and not re.search(r"[\dπ]", self._text[start.start() : self._at])
            if not is_unit:
                self._starts.append(start.start())
                number = Number(value, self._scale(start.start()))
        return number

    def _scale(self, start: int) -> str:
        if word := self._take(_SCALE):
            return word[1].casefold()
        is_money = self._text.endswith(tuple("$€£¥₹"), 0, start)
        letter = self._take(_SHORT_SCALE) if is_money else None
        return _SHORT_SCALES[letter[1][0].casefold()] if letter else ""

    def read_sum(self) -> Decimal:
        """The whole text, which is what a bracket holds."""
        value = self._signed()
        while self._take(_PLUS):
            value += self._signed()
        return _UNREADABLE if self._text[self._at :].strip() else value

    def _signed(self) -> Decimal:
        sign = self._take(_SIGN)
        value = self._product()
        return value.copy_negate() if sign and sign[1] == "-" else value

    def _product(self) -> Decimal:
        value = self._power()
        while True:
            if self._take(_TIMES):
                value *= self._power()
            elif self._take(_OVER):
                value /= self._power()
            elif self._take(_MIXED):
                value += self._power()
            else:
                return value

    def _power(self) -> Decimal:
        value = self._atom()
        if not self._take(_POWER):
            return value
        sign = self._take(_SIGN)
        exponent = self._atom()
        return value ** (-exponent if sign and sign[1] == "-" else exponent)

    def _atom(self) -> Decimal:
        if match := self._take(_DIGITS):
            digits = plain_digits(match[1], self._decimal_mark)
            if digits is None:  # A list such as 1,2,3, whose last number is its last item.
                self._starts.append(match.start())
                digits = re.split("[.,]", match[1])[-1].replace("'", "")
            return Decimal(digits + (match[2] or ""))
        if self._skip("π"):
            return _PI
        if self._skip("\\frac"):
            return self._group() / self._group()
        if self._skip("√"):
            return self._root()
        return self._group()

    def _root(self) -> Decimal:
        degree = self._take(re.compile(r"\[([2-9])\]"))
        value = self._atom() if _DIGITS.match(self._text, self._at) else self._group()
        if degree is None:
            return value.sqrt()
        return value ** (1 / Decimal(degree[1]))

    def _group(self) -> Decimal:
        start = self._at
        end = _closing(self._text, start)
        if end is None:
            return _UNREADABLE
        self._at = end + 1
        if self._depth == _MAX_NESTING:
            return _UNREADABLE
        return _Reader(self._text[start + 1 : end], self._decimal_mark, self._depth + 1).read_sum()

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _skip(self, text: str) -> bool:
        is_there = self._text.startswith(text, self._at)
        if is_there:
            self._at += len(text)
        return is_there
