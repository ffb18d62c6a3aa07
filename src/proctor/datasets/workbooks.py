"""Excel workbooks -> tables of text, each cell as the sheet shows it."""

import datetime
import posixpath
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from .._util.errors import ProctorError, unknown
from ..model.case import TestCase
from .columns import Columns
from .files import check_size
from .rows import CaseList
from .tables import HEADER_SEARCH_ROWS, find_header, read_table
from .values import Notation

MAX_CELLS = 20_000_000
_BUILT_IN_FORMATS = {"2": "0.00", "9": "0%", "10": "0.00%"}
_PADDED = re.compile(r"(0+)(?:\.(0+))?(%?)")
_FILLED_CELL = re.compile(rb"<(?:\w+:)?c\s([^>]*[^/>])>")
_REFERENCE = re.compile(rb"""\br=["']([A-Z]{1,3})([1-9]\d*)""")
_STYLE = re.compile(rb"""\bs=["'](\d+)""")
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_DAMAGED = (CalamineError, BadZipFile, ZlibError, ElementTree.ParseError, LookupError, EOFError, RuntimeError)


def read_workbook(path: Path, sheet: str, fields: Mapping[str, str]) -> list[TestCase]:
    columns = Columns(fields)
    if not path.stat().st_size:
        return []
    try:
        tables = _tables(path, sheet)
    except _DAMAGED:
        raise ProctorError(f"{path} is damaged, locked or not a workbook. Save it again as .xlsx or .csv.") from None
    headers = {name: find_header(rows[:HEADER_SEARCH_ROWS], columns) for name, rows in tables.items()}
    named = [name for name, header in headers.items() if header.recognised]
    asking = [name for name in named if any(map(columns.asks, tables[name][headers[name].position]))]
    if len(asking) > 1:
        raise ProctorError(f"{path} has cases on the sheets {asking}. Choose one, as in '{path}#{asking[0]}'.")
    for name in asking or named or [name for name, header in headers.items() if header.width]:
        source = f"{path}#{name}" if len(tables) > 1 or sheet else str(path)
        return read_table(tables[name], headers[name], CaseList(source, "row", columns, Notation.CELLS))
    return []


def _tables(path: Path, wanted: str) -> dict[str, list[list[str]]]:
    with ZipFile(path) as archive:
        check_size(path, sum(part.file_size for part in archive.infolist()))
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            if wanted and wanted not in workbook.sheet_names:
                raise ProctorError(f"{path}: {unknown('sheet', wanted, workbook.sheet_names)}")
            names = [wanted] if wanted else [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
            parts, formats = _sheet_parts(archive), _number_formats(archive)
            tables = {}
            for name in names:
                cell_formats = _cell_formats(f"{path}#{name}", archive.read(parts[name]), formats)
                tables[name] = _table(workbook, name, cell_formats)
            return tables


def _table(workbook: CalamineWorkbook, name: str, formats: dict[tuple[int, int], str]) -> list[list[str]]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if type(cell) is not str:
                cells[column] = _shown(cell, formats.get((row, column), "0"))
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and rows and left < len(rows[0]):  # a cell merged downwards speaks for each row it spans
            for cells in rows[top + 1 : bottom + 1]:
                cells[left] = rows[top][left]
    return rows


def _shown(cell: Any, number_format: str) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, int | float):
        return _number(cell, number_format)
    if isinstance(cell, datetime.time | datetime.datetime):
        return str(cell).removesuffix(":00")
    return cell.value if isinstance(cell, CellError) else str(cell)


def _number(value: float, number_format: str) -> str:
    """Pads as the format does (`007`, `1.10`, `50%`) and never rounds beyond the 15 digits that Excel keeps."""
    integer, _, decimals = number_format.removesuffix("%").partition(".")
    percent = "%" if number_format.endswith("%") else ""
    number = Decimal(f"{abs(value):.15g}").scaleb(2 if percent else 0).normalize()
    whole, _, fraction = f"{number:f}".partition(".")
    digits = f"{whole.zfill(len(integer))}.{fraction.ljust(len(decimals), '0')}".removesuffix(".")
    sign = "-" if value < 0 else ""
    return f"{sign}{digits}{percent}"


def _cell_formats(source: str, xml: bytes, formats: dict[bytes, str]) -> dict[tuple[int, int], str]:
    """The number format of each cell that has one, which calamine does not give. Refuses what it would misread."""
    if formula := _UNCALCULATED.search(xml):
        raise ProctorError(
            f"{source}, cell {formula[1].decode()}: the formula has no value yet. Open and save the file."
        )
    cell_formats, height, width = {}, 0, 0
    for cell in _FILLED_CELL.finditer(xml):
        if reference := _REFERENCE.search(cell[1]):
            row, column = int(reference[2]), 0
            for letter in reference[1]:
                column = column * 26 + letter - ord("A") + 1
            height, width = max(height, row), max(width, column)
            if formats and (style := _STYLE.search(cell[1])) and style[1] in formats:
                cell_formats[row - 1, column - 1] = formats[style[1]]
    if height * width > MAX_CELLS:  # the whole rectangle is held in memory, however empty it is
        raise ProctorError(
            f"{source} spans {height:,} rows by {width:,} columns, and the limit is {MAX_CELLS:,} cells. "
            "Delete stray cells far from the table."
        )
    return cell_formats


def _sheet_parts(archive: ZipFile) -> dict[str, str]:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    return {
        sheet.get("name", ""): posixpath.normpath(targets[link]).lstrip("/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _number_formats(archive: ZipFile) -> dict[bytes, str]:
    """By style number, the formats that add zeros or a percent sign."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    custom = {each.get("numFmtId", ""): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    codes = {**_BUILT_IN_FORMATS, **custom}
    used = [codes.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/*")]
    return {b"%d" % number: code for number, code in enumerate(used) if _PADDED.fullmatch(code)}
