"""Cases -> a dataset file, new or not. What the file holds already is kept as it is."""

import codecs
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from .._util.errors import ProctorError
from .._util.values import plain, to_json
from ..model.case import TestCase
from ..store.atomic import write_atomically
from . import read_file
from .files import open_any_encoding, open_unicode
from .names import SHORT_NAMES

Row = dict[str, Any]
_SUFFIXES = (".yaml", ".yml", ".jsonl", ".ndjson", ".csv", ".tsv")
_FIRST_FIELDS = ("case_id", "category", "input_data", "goal", "turns", "expected_output")
_CODECS_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class DatasetFile:
    """`fields` and `encoding` are as for `load_cases`."""

    def __init__(self, path: Path, fields: Mapping[str, str], encoding: str | None = None) -> None:
        if path.suffix.lower() not in _SUFFIXES:
            raise ProctorError(f"Cases cannot be written to {path}. Name a file that ends in .yaml, .jsonl or .csv.")
        self._path, self._fields, self._encoding = path, fields, encoding
        self._is_table = path.suffix.lower() in (".csv", ".tsv")
        self._data = path.read_bytes() if path.exists() else b""
        self.cases = self._read(path) if self._data.strip() else []
        self.omitted: list[str] = []
        """What was not written for want of a column. It is never a question or a check."""

    def add(self, cases: list[TestCase]) -> list[TestCase]:
        """Write those whose question is not in the file yet, and return the others."""
        asked = set(map(_question, self.cases))
        ids = {case.case_id for case in self.cases}
        new, duplicates = [], []
        for case in cases:
            if _question(case) in asked:
                duplicates.append(case)
            else:
                new.append(case.replace(case_id=_take_id(case.case_id, ids)))
        if new:
            data = self._extended([_row(case) for case in new])
            self._check(data, [*self.cases, *new])
            write_atomically(self._path, [data])
            self.cases += new
            self._data = data
        return duplicates

    def _read(self, path: Path) -> list[TestCase]:
        cases = read_file(str(path), self._fields, self._encoding).cases
        if isinstance(cases, str):
            raise ProctorError(f"{path} keeps its cases in {cases}. Add them to that file.")
        return cases

    def _extended(self, rows: list[Row]) -> bytes:
        codec = self._codec()
        text = self._data.decode(codec)
        newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        ended = text if text.endswith("\n") or not text.strip("\ufeff") else text + newline
        if self._is_table:
            from .table_writing import TableWriter

            writer = TableWriter(self._path, ended, self._fields, codec, newline)
            extended, self.omitted = writer.with_rows(rows), writer.omitted
        elif self._path.suffix.lower() in (".yaml", ".yml"):
            from .yaml_writing import with_rows

            extended = with_rows(self._path, ended, rows, newline)
        else:
            extended = ended + "".join(json.dumps(row, ensure_ascii=False) + newline for row in rows)
        if extended.startswith(text):  # Some code pages have two spellings of one character.
            return self._data + extended[len(text) :].encode(codec)
        return extended.encode(codec)

    def _codec(self) -> str:
        """One that neither drops nor adds a byte order mark."""
        if marked := next((codec for mark, codec in _CODECS_BY_MARK.items() if self._data.startswith(mark)), None):
            return marked
        if self._data.isascii() and b"\0" not in self._data and not self._encoding:
            return "utf-8"
        if not self._data:
            return self._encoding or "utf-8"
        with open_any_encoding(self._path, self._encoding) if self._is_table else open_unicode(self._path) as file:
            return file.encoding.removesuffix("-sig")

    def _check(self, data: bytes, wanted: list[TestCase]) -> None:
        """A file can be laid out in more ways than are foreseen here, so the proof is to read it."""
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, self._path.name)
            draft.write_bytes(data)
            try:
                found = self._read(draft)
            except ProctorError as error:
                raise self._refusal(str(error).replace(str(draft), "The new file")) from None
        if len(found) != len(wanted):
            raise self._refusal(f"It would hold {len(found):,} cases, not {len(wanted):,}.")
        for case, read in zip(wanted, found, strict=True):
            if case != read and case.digest() != read.digest():
                raise self._refusal(f"The case {case.case_id!r} would be read back as a different one.")

    def _refusal(self, reason: str) -> ProctorError:
        return ProctorError(f"Nothing was written to {self._path}. {reason} Name a new .yaml or .jsonl file.")


def _question(case: TestCase) -> bytes:
    """Its checks are no part of it, since a person may have corrected those."""
    asked = [case.inputs, case.goal, case.state, case.fixture, case.mock_tools]
    return msgspec.json.encode(msgspec.json.decode(to_json(plain(asked))), order="sorted")


def _take_id(wanted: str, taken: set[str]) -> str:
    case_id, number = wanted, 1
    while case_id in taken:
        number += 1
        case_id = f"{wanted}-{number}"
    taken.add(case_id)
    return case_id


def _row(case: TestCase) -> Row:
    row = _with_short_names(msgspec.json.decode(to_json(case.storable())))
    if "turns" in row:
        row["turns"] = [_with_short_names(turn) for turn in row["turns"]]
    return row


def _with_short_names(values: Row) -> Row:
    """In the order in which one reads a case."""
    names = sorted(dict.fromkeys((*_FIRST_FIELDS, *values)), key=lambda name: name == "metadata")
    return {SHORT_NAMES[name]: values[name] for name in names if name in values}
