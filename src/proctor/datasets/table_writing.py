"""Adds cases to the text of a CSV file, under the columns that it has."""

import csv
import io
import json
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from .._util.cells import JSON_CELL, could_be_formula
from .._util.errors import ProctorError
from ..model.case import CASE_FIELDS
from .columns import Column, Columns
from .names import FIELDS_BY_NAME, normalize_name
from .tables import HEADER_SEARCH_ROWS, column_names, find_layout, notation_for
from .values import Notation

_MAY_BE_OMITTED = ("case_id", "category", "metadata")


class TableWriter:
    """`text` is empty, or ends in a line break."""

    def __init__(self, path: Path, text: str, fields: Mapping[str, str], codec: str, newline: str) -> None:
        self._path, self._text, self._codec, self._newline = path, text, codec, newline
        self._columns = Columns(fields)
        opening = list(islice(io.StringIO(text.removeprefix("\ufeff"), newline=""), HEADER_SEARCH_ROWS))
        self._separator, _, self._headings = find_layout(path, opening, self._columns)
        self._notation = notation_for(self._separator)
        self.omitted: list[str] = []
        """The labels for which the file has no column."""

    def with_rows(self, rows: list[dict[str, Any]]) -> str:
        keys = dict.fromkeys(key for row in rows for key in row)
        names = column_names(self._headings)
        lines = []
        if not names:  # With room for the expected values that a person will add.
            names = list(dict.fromkeys([*(key for key in keys if key != "metadata"), "expected", "metadata"]))
            lines.append(names)
        columns = self._columns.match(names)
        self._check_columns(list(keys), columns)
        by_name = {column.name: column for column in columns}
        lines += ([self._cell(row, by_name[name]) for name in names] for row in rows)
        added = io.StringIO()
        csv.writer(added, delimiter=self._separator, lineterminator=self._newline).writerows(lines)
        return self._text + added.getvalue()

    def _check_columns(self, keys: list[str], columns: list[Column]) -> None:
        filled = {column.field for column in columns if column.field != "metadata" or column.key in (None, "origin")}
        fields = {key: FIELDS_BY_NAME[normalize_name(key)] for key in keys}
        self.omitted = [key for key in keys if fields[key] not in filled]
        if needed := [key for key in self.omitted if fields[key] not in _MAY_BE_OMITTED]:
            raise ProctorError(f"{self._path} has no column for {', '.join(needed)}. Add that, or name a new file.")

    def _cell(self, row: dict[str, Any], column: Column) -> str:
        """The value as a person would write it if that reads back the same, and otherwise marked as JSON."""
        key = CASE_FIELDS[column.field].short_name if column.field in CASE_FIELDS else None
        holder = row
        if key and column.key is not None:
            holder, key = row.get(key, {}), column.key
        if key is None or not isinstance(holder, dict) or key not in holder:
            return ""
        value = holder[key]
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if self._is_inert(text) and self._reads_as(text, value, column):
            return text
        marked = JSON_CELL + json.dumps(value, ensure_ascii=False)
        return marked if self._is_inert(marked) else JSON_CELL + json.dumps(value)

    def _is_inert(self, text: str) -> bool:
        """Whether neither a spreadsheet nor the file's encoding would change it."""
        is_encodable = text.encode(self._codec, "replace").decode(self._codec) == text
        return is_encodable and text.replace("\n", "").isprintable() and not could_be_formula(text)

    def _reads_as(self, text: str, value: object, column: Column) -> bool:
        if not text or text[0].isspace() or text.startswith((JSON_CELL, "```")) or text == column.name:
            return False
        try:
            return bool(repr(column.read(text, self._notation)) == repr(column.read(value, Notation.DATA)))
        except ProctorError:
            return False
