"""Files -> cases. Each format's reader is imported when a file of that format is read."""

import os
from collections.abc import Mapping
from pathlib import Path

from .._util.errors import ProctorError
from .documents import Document, read_document
from .files import reading

SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx")


def read_file(source: str, fields: Mapping[str, str], encoding: str | None = None) -> Document:
    """A dataset or a suite. `fields` names the column that holds a field, and a workbook may end in `#SHEET`.

    `encoding` is that of a CSV or TSV file. The other formats say what theirs is.
    """
    name, mark, sheet = source.partition(".xlsx#")
    path = Path(os.path.expanduser(f"{name}.xlsx" if mark else source))
    suffix = path.suffix.lower()
    with reading(path):
        if suffix not in SUFFIXES:
            raise ProctorError(f"{path}: this kind of file cannot be read. Save it as one of {', '.join(SUFFIXES)}.")
        if suffix == ".xlsx":
            from .workbooks import read_workbook

            return Document({}, read_workbook(path, sheet, fields), fields)
        if suffix in (".csv", ".tsv"):
            from .tables import read_csv

            return Document({}, read_csv(path, fields, encoding), fields)
        return read_document(path, fields)
