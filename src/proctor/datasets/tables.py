"""Tables: finding the separator and the header, and checking each row against the header."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from .._util.values import show
from ..model.case import TestCase
from .columns import Columns
from .files import MAX_MEGABYTES, check_not_fenced, code_page_note, open_any_encoding
from .rows import CaseList
from .values import Notation

HEADER_SEARCH_ROWS = 50


class Header(NamedTuple):
    recognised: int
    """How many of its cells name a field."""
    width: int
    """How many are filled in."""
    position: int


def read_csv(path: Path, fields: Mapping[str, str], encoding: str | None = None) -> list[TestCase]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MEGABYTES * 2**20))
    columns = Columns(fields)
    with open_any_encoding(path, encoding) as file:
        opening = list(islice(file, HEADER_SEARCH_ROWS))
        separator, header, headings = find_layout(path, opening, columns)
        check_not_fenced(path, opening[: header.position + 1])
        # A space after every separator of the header is layout, there and in the rows below.
        spaced = header.width > 1 and all(name[:1] in " " for name in headings[1:])
        rows = csv.reader(chain(opening, file), delimiter=separator, skipinitialspace=spaced, strict=True)
        cases = CaseList(str(path), "row", columns, notation_for(separator))
        if encoding is None and (note := code_page_note(path, file.encoding)):
            print(note, file=sys.stderr)  # Now, since a wrong guess may be why the rows are refused.
            cases.notes.append(note)
        return read_table(_well_quoted(rows, header, cases), header, cases)


def find_layout(path: Path, opening: list[str], columns: Columns) -> tuple[str, Header, list[str]]:
    """The separator, the header and its cells, from a file's first lines. A line with Excel's hint is blanked."""
    separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    if opening and (declared := re.fullmatch(r'"?sep=([^"\r\n ])"?\r?\n?', opening[0])):
        separators, opening[0] = declared[1], "\n"
    samples = {separator: _sample(opening, separator) for separator in separators}
    headers = {separator: find_header(sample, columns) for separator, sample in samples.items()}
    separator = max(headers, key=lambda separator: headers[separator][:2])
    header = headers[separator]
    return separator, header, samples[separator][header.position] if header.width else []


def notation_for(separator: str) -> Notation:
    """Spreadsheets separate cells with semicolons in the countries that write a decimal comma."""
    return Notation.DECIMAL_COMMA_CELLS if separator == ";" else Notation.CELLS


def column_names(headings: list[str]) -> list[str]:
    return [heading.strip() or f"column {number}" for number, heading in enumerate(headings, 1)]


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(lines, delimiter=separator))
    return rows


def _well_quoted(rows: Iterator[list[str]], header: Header, cases: CaseList) -> Iterator[list[str]]:
    number = 0
    while True:
        number += 1
        try:
            yield next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            if number > header.position or "end of data" in str(error):
                cases.refuse(number, 'a quote is left open or out of place. Quote the whole cell, and write " as "".')
            yield []


def find_header(rows: list[list[str]], columns: Columns) -> Header:
    """The first row that names fields. One known word is weak evidence, as a title or a case may hold one too."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    headers = [Header(sum(map(columns.recognises, row)), len(row), position) for position, row in enumerate(filled)]
    sure = next((header for header in headers if header.recognised > 1), None)
    widest = 0
    for header in headers[: sure.position if sure else None]:
        stands_out = header.width > widest or header.width == widest == 1
        rivals_sure = sure is None or (header.width >= sure.width and any(map(columns.asks, filled[header.position])))
        if header.recognised and stands_out and rivals_sure:
            return header
        widest = max(widest, header.width)
    if sure:
        return sure
    return next((header._replace(recognised=0) for header in headers if header.width == widest), Header(0, 0, 0))


def read_table(rows: Iterable[list[str]], header: Header, cases: CaseList) -> list[TestCase]:
    """The cases below the header. Rows are numbered as a spreadsheet shows them."""
    numbered = (
        (number, row) for number, row in enumerate(rows, 1) if number > header.position and "".join(row).strip()
    )
    number, headings = next(numbered, (0, []))
    if not headings:
        return cases.finish()
    names = column_names(headings)
    if not header.recognised:
        cases.refuse(number, "no cell names a field. If the file has no header row, add one such as input,expected.")
    for name in [name for name, count in Counter(names).items() if count > 1]:
        cases.refuse(number, f"two columns are headed {name!r}. Rename one of them.")
    if cases.match(number, tuple(dict.fromkeys(names))) is None:
        return cases.finish()
    needed = max(position for position, heading in enumerate(headings, 1) if heading.strip())
    for number, row in numbered:
        if not needed <= len(row) <= len(names):
            remedy = "Quote any cell that holds the separator" if len(row) > needed else "Add the empty cells"
            cases.refuse(number, f"the header has {needed} cells and {show(row, 60)} has {len(row)}. {remedy}.")
        elif row != headings:  # joined files repeat their header
            cases.add(number, dict(zip(names, chain(row, [""] * (len(names) - len(row))), strict=True)))
    return cases.finish()
