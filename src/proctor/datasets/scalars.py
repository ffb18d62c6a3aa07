"""Booleans and numbers, as people in any country type them."""

import unicodedata
from typing import Any

from .._util.errors import ProctorError
from .._util.numbers import plain_digits
from .._util.values import show
from .values import Notation, Unquoted, as_string, cached, copy_data, parse_json_cell

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}


@cached
def read_boolean(value: Any, notation: Notation) -> bool:
    answer = _BOOLEANS.get(as_string(value).strip().lower())
    if answer is None:
        raise ProctorError(f"{show(value, 60)} is neither true nor false. Write one of those, or yes or no.")
    return answer


def read_approval(value: Any, notation: Notation) -> Any:
    """A bare `yes` or `no` is a decision. Anything else is the value to resume the graph with."""
    if notation is Notation.DATA and type(value) is not Unquoted:
        return copy_data(value)
    return _BOOLEANS.get(value.strip().lower(), copy_data(parse_json_cell(value)))


def _number(value: Any, notation: Notation, whole: bool = False) -> Any:
    if type(value) is Unquoted:
        value = value.value
    if isinstance(value, str) and value.isdecimal():
        value = float(value)
    elif isinstance(value, str):
        decimal_mark = "," if notation is Notation.DECIMAL_COMMA_CELLS else "."
        value = _spelled_number(value, decimal_mark, whole)
    if type(value) not in (int, float) or not 0 <= value < 1e18 or (whole and value % 1):
        kind = "whole number" if whole else "number"
        raise ProctorError(f"{show(value, 60)} is not a {kind} of 0 or more. Write digits, no unit.")
    return int(value) if whole else float(value)


@cached
def read_number(value: Any, notation: Notation) -> Any:
    return _number(value, notation)


@cached
def read_count(value: Any, notation: Notation) -> Any:
    return _number(value, notation, whole=True)


@cached
def read_dollars(value: Any, notation: Notation) -> Any:
    if type(value) is str:
        value = value.strip("$ ") or value
    return _number(value, notation)


def _spelled_number(text: str, decimal_mark: str, whole: bool) -> float | str:
    """The number that `text` spells in any country's way, or the text if it spells none."""
    text = unicodedata.normalize("NFKC", text).strip()
    try:
        readings = {mark: float(plain_digits(text, mark) or text) for mark in ".,"}
    except ValueError:
        return text
    fraction, thousands = sorted(readings.values())
    # `1,500` has two readings. The file's own is taken only if it is also the likely one for this field.
    likely = thousands if whole else fraction
    if fraction < thousands and readings[decimal_mark] != likely:
        raise ProctorError(f"{text!r} could be {thousands:g} or {fraction:g}. Write it without a thousands mark.")
    return readings[decimal_mark]


def checked_threshold(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ProctorError(f"the threshold of {name} must be a number from 0 to 1, not {show(value, 60)}.")
    return float(value)
