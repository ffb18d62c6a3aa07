"""The report as CSV for a spreadsheet, with one row for each attempt."""

import csv
import io
from collections.abc import Iterable, Iterator

from .._util.cells import could_be_formula
from .._util.values import as_text
from ..model.report import Report
from . import table
from .figures import visible

MAX_CELL = 32_000
"""Excel holds 32,767 characters in a cell."""


def chunks(report: Report) -> Iterator[str]:
    columns = table.columns(report)
    yield "\ufeff" + _line(columns)  # Without the mark, Excel reads the file in the local code page.
    for row in table.rows(report):
        yield _line(map(row.get, columns))


def _line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    text = "" if value is None else visible(as_text(value), MAX_CELL)
    return f"'{text}" if could_be_formula(text) else text
