"""Rows -> cases, whichever format the rows came from."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import UNSET

from .._util.cells import JSON_CELL
from .._util.errors import ProctorError
from .._util.values import plain, show
from ..model.case import LABELS, TestCase
from .columns import Column, Columns, Mismatch
from .fields import NULLABLE
from .foreign import reshape
from .frames import without_frame_values
from .loaded import LoadedCases
from .options import OptionNaming
from .values import Notation, Unsupported, read_mapping

MAX_PROBLEMS = 20
_encode = msgspec.json.Encoder(order="sorted").encode


def cases_from_rows(rows: Iterable[object], source: str, fields: Mapping[str, str] | None = None) -> list[TestCase]:
    """`rows` may mix mappings and ready-made cases. `source` is what error messages call the list."""
    cases = CaseList(source, "row", Columns(fields or {}))
    for number, row in enumerate(without_frame_values(list(rows)), 1):
        if isinstance(row, TestCase):
            cases.add_case(number, row)
        elif row == {}:
            cases.refuse(number, "it is empty. Give it an input.")
        else:
            cases.add(number, row)
    return cases.finish()


class CaseList:
    """Takes rows one at a time, so that no file is held in memory, and reports their problems together."""

    def __init__(self, source: str, unit: str, columns: Columns, notation: Notation = Notation.DATA) -> None:
        self._source, self._unit, self._columns, self._notation = source, unit, columns, notation
        self._cases: list[TestCase] = []
        self._problems: list[str] = []
        self._matches: dict[tuple[Any, ...], list[Column] | None] = {}
        self._places: dict[str, int] = {}
        self._copies: dict[str, int] = {}
        self._unsupported: set[tuple[Any, str]] = set()
        self._waiting: list[tuple[int, dict[str, Any] | TestCase]] = []
        """Every row from the first with choices on. It takes all of them to tell whether indexes count from 0."""
        self.notes: list[str] = []

    def add(self, number: int, row: Any) -> None:
        if type(row) is not dict and not isinstance(row, Mapping):
            self.refuse(number, f'{show(row, 60)} is not a case. Write it like {{"input": ..., "expected": ...}}.')
        elif row and (columns := self.match(number, tuple(row))):
            values = self._read(number, row, columns)
            if values is None:
                return
            try:
                reshape(values, row)
            except ProctorError as error:
                self._report(number, error)
                return
            if self._waiting or "choices" in values:
                self._waiting.append((number, values))
            else:
                self._keep(number, values)

    def add_case(self, number: int, case: TestCase) -> None:
        if self._waiting:
            self._waiting.append((number, case))
        elif case.case_id in self._places:
            first = f"{self._unit} {self._places[case.case_id]}"
            self.refuse(number, f"the id {show(case.case_id, 60)} is also used in {first}. Rename one of them.")
        else:
            self._places[case.case_id] = number
            self._cases.append(case)

    def match(self, number: int, names: tuple[Any, ...]) -> list[Column] | None:
        """What each name means, or None. Names are judged once, however many rows have them."""
        try:
            return self._matches[names]
        except KeyError:
            self._matches[names] = None
        try:
            self._matches[names] = self._columns.match(names)
        except Mismatch as mismatch:
            for reason in mismatch.args:
                self.refuse(number, reason)
        return self._matches[names]

    def refuse(self, number: int, reason: str, column: Any = None) -> None:
        place = f"{self._source}, {self._unit} {number}" + ("" if column is None else f", {column}")
        self._problems.append(f"{place}: {reason}")
        if len(self._problems) == MAX_PROBLEMS:
            raise self._error(f"The first {MAX_PROBLEMS} problems")

    def finish(self) -> list[TestCase]:
        self._keep_waiting()
        if self._matches and (self._cases or not self._problems or None in self._matches.values()):
            self._problems[:0] = [f"{self._source}: {reason}" for reason in self._columns.never_seen()]
        if self._problems:
            raise self._error(f"{len(self._problems)} problems")
        return LoadedCases(self._cases, list(self._columns.extras), self.notes)

    def _keep_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        naming = OptionNaming(values for _, values in waiting if isinstance(values, dict))
        for number, values in waiting:
            if isinstance(values, TestCase):
                self.add_case(number, values)
                continue
            try:
                naming.apply(values)
            except ProctorError as error:
                self.refuse(number, str(error))
            else:
                self._keep(number, values)

    def _report(self, number: int, error: ProctorError, column: Any = None) -> None:
        if (column, str(error)) not in self._unsupported:
            self.refuse(number, str(error), column)
        if isinstance(error, Unsupported):
            self._unsupported.add((column, str(error)))

    def _error(self, heading: str) -> ProctorError:
        if len(self._problems) == 1:
            return ProctorError(self._problems[0])
        return ProctorError("\n  ".join([f"{heading} in {self._source}:", *self._problems]))

    def _read(self, number: int, row: Mapping[Any, Any], columns: list[Column]) -> dict[str, Any] | None:
        values: dict[str, Any] = {}
        is_valid = True
        in_cells = self._notation is not Notation.DATA
        for column in columns:
            name, field, read, key, path = column
            value, notation = row[name], self._notation
            if in_cells and (not value or value.isspace()):
                continue
            if in_cells and value.startswith(JSON_CELL):
                with contextlib.suppress(ValueError, RecursionError):  # Then it is text that happens to begin so.
                    value, notation = json.loads(value.removeprefix(JSON_CELL)), Notation.DATA
            try:
                if path:
                    value = self._inside(value, column)
                if value is UNSET or (value is None and key is None and field not in NULLABLE):
                    continue
                value = read(value, Notation.DATA if path else notation)
            except ProctorError as error:
                self._report(number, error, name)
                is_valid = False
                continue
            if value is UNSET:
                continue
            if key is not None:
                values.setdefault(field, {})[key] = value
            else:
                values[field] = value
                if field == "input_data" and name != "input" and (dropped := column.dropped_key(row[name], notation)):
                    values.setdefault("key_of_input", dropped)
        return values if is_valid else None

    def _inside(self, value: Any, column: Column) -> Any:
        if self._notation is not Notation.DATA:
            value = read_mapping(value, self._notation)
        for step in column.path:
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            elif isinstance(value, Mapping) and step in value:
                value = value[step]
            else:
                return UNSET
        self._columns.found(column)
        return value

    def _keep(self, number: int, values: dict[str, Any]) -> None:
        if "case_id" not in values:
            values["case_id"] = self._new_id(values)
        tools = values.pop("tools", None)  # Checked already, and TestCase would copy them for every row.
        try:
            case = TestCase(**values)
        except ProctorError as error:
            self.refuse(number, str(error).removeprefix(f"Case {values['case_id']!r}: "))
        else:
            case.tools = tools
            self.add_case(number, case)

    def _new_id(self, values: dict[str, Any]) -> str:
        case_id = _content_id(values)
        if case_id not in self._places:
            return case_id
        copy = self._copies[case_id] = self._copies.get(case_id, 1) + 1
        return f"{case_id}-{copy}"


def _content_id(values: dict[str, Any]) -> str:
    """The first words of the input, then a hash of what is asked and checked. Other rows have no part in it."""
    content = {field: value for field, value in values.items() if field not in LABELS}
    try:
        encoded = _encode(content)
    except (TypeError, ValueError):
        encoded = ascii(plain(content)).encode()
    opening = values["turns"][0].input_data if values.get("turns") else values.get("input_data", values.get("goal"))
    words = [word.strip("?!.,:;") for word in opening[:40].lower().split()[:4]] if isinstance(opening, str) else []
    # Only short, plain words: a long one may be the start of a key or a token.
    stem = "-".join([word for word in words if word.isalnum() and len(word) <= 12]) or "case"
    return f"{stem}-{hashlib.sha256(encoded).hexdigest()[:8]}"
