"""Multiple choice in files: a column for each option, and which option an index names."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._util.errors import ProctorError
from ..model.choices import LETTERS, name_of_option, only_position, readings
from .names import normalize_name
from .values import Unsupported

_OPTION_COLUMN = re.compile(r"(option|choice|ending|opt|op|answer|)([a-j])|(option|choice|ending|opt)(\d)")


def option_columns(names: Iterable[Any]) -> list[Any]:
    """Those of a series such as A, B, C or option_1, option_2, in order."""
    series: dict[str, dict[str, Any]] = {}
    for name in names:
        if match := _OPTION_COLUMN.fullmatch(normalize_name(name)):
            series.setdefault(match[3] or match[1], {})[match[4] or match[2]] = name
    for prefix, columns in series.items():
        marks = "".join(sorted(columns))
        could_be_operands = not prefix and len(marks) < 4 and not all(str(name).isupper() for name in columns.values())
        is_series = any(order.startswith(marks) for order in ("abcdefghij", "0123456789", "123456789"))
        if len(marks) > 1 and is_series and not could_be_operands:
            return [columns[mark] for mark in marks]
    return []


def check_none_dropped(expected: str, names: Iterable[Any]) -> None:
    """Columns a, b and c may hold operands, but hardly where the right answer is one of those letters."""
    if expected.isalpha() and {"a", "b", expected.lower()} <= set(map(normalize_name, names)):
        raise Unsupported("the columns a and b seem to hold options. Head them A, B and so on, or else metadata.a.")


def from_columns(cells: dict[str, str], values: dict[str, Any]) -> None:
    """`cells` has each option under its column's last character, and lacks the blank ones."""
    marks = "".join(cells)
    if not any(order.startswith(marks) for order in (LETTERS, "0123456789", "123456789")):
        raise ProctorError("an option is blank, and a later one is not. Fill it in, or move the others up.")
    values["choices"] = tuple(cells.values())


def from_labels(labels: Sequence[Any], values: dict[str, Any]) -> None:
    """Options that bring labels of their own, which the expected value is one of."""
    names = list(map(str, labels))
    if (expected := str(values.get("expected_output"))) in names:
        values["expected_output"] = name_of_option(names.index(expected), values["choices"])


class OptionNaming:
    """How a file names its right options. A 2 alone may be the second, the third, or the one that reads 2."""

    def __init__(self, cases: Iterable[dict[str, Any]]) -> None:
        self._ways = {"option", "letter", "from 0", "from 1"}
        """Those that fit every case."""
        for values in cases:
            for expected in _right_answers(values):
                if ways := readings(expected, values["choices"]).keys():  # A value with none is refused later.
                    self._ways &= ways

    def apply(self, values: dict[str, Any]) -> None:
        if not _right_answers(values):
            return
        if "expected_output" in values:
            values["expected_output"] = self._unambiguous(values["expected_output"], values["choices"])
        if "accepted" in values:
            values["accepted"] = tuple(self._unambiguous(each, values["choices"]) for each in values["accepted"])

    def _unambiguous(self, expected: Any, choices: Sequence[str]) -> Any:
        found = readings(expected, choices)
        positions = {position for way, position in found.items() if way in self._ways} or set(found.values())
        position = only_position(positions, expected, choices)
        is_clear = isinstance(expected, str) and {found.get("option"), found.get("letter")} - {None} == {position}
        return expected if is_clear else name_of_option(position, choices)


def _right_answers(values: dict[str, Any]) -> list[Any]:
    if not 2 <= len(values.get("choices", ())) <= len(LETTERS):
        return []
    expected = [values["expected_output"]] if "expected_output" in values else []
    return [*expected, *values.get("accepted", ())]
