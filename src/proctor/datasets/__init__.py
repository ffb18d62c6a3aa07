"""Files -> cases. Each format's reader is imported when a file of that format is read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..model.case import TestCase
from ..model.errors import ProctorError
from .documents import Document, read_document
from .files import reading

__all__ = ["SUFFIXES", "case_schema", "load_cases", "load_file"]

SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx")


def load_cases(source: str | os.PathLike[str], *, fields: Mapping[str, str] | None = None) -> list[TestCase]:
    """The cases of a dataset or a suite. `fields` names the column that holds a field: `{"input": "ticket"}`."""
    return load_file(source, fields=fields)[1]


def load_file(
    source: str | os.PathLike[str], *, fields: Mapping[str, str] | None = None
) -> tuple[dict[str, Any], list[TestCase]]:
    """A suite's settings, as yet unchecked, and its cases. A dataset has no settings."""
    return _load(os.fspath(source), fields or {}, suites=())


def case_schema() -> dict[str, Any]:
    """The JSON Schema of one case as it is written in a file."""
    from .schema import case_schema

    return case_schema()


def _load(source: str, fields: Mapping[str, str], suites: tuple[Path, ...]) -> tuple[dict[str, Any], list[TestCase]]:
    if source.startswith("langsmith://"):
        from .langsmith import pull

        return {}, pull(source, fields or None)
    settings, cases, fields = _read(source, fields)
    if not isinstance(cases, str):
        return settings, cases
    suite = Path(source).expanduser()
    if suite.resolve() in suites:
        raise ProctorError(f"{source}: its cases lead back to itself. Point `cases` at a dataset.")
    target = cases if cases.startswith("langsmith://") else str(suite.parent / os.path.expanduser(cases))
    return settings, _load(target, fields, (*suites, suite.resolve()))[1]


def _read(source: str, fields: Mapping[str, str]) -> Document:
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

            return Document({}, read_csv(path, fields), fields)
        return read_document(path, fields)
