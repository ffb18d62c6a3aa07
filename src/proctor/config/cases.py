"""Cases from wherever users keep them: a file, a suite that points at one, LangSmith, or a list."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._util.errors import ProctorError
from ..datasets import read_file
from ..datasets.frames import is_frame, rows_of_frame
from ..datasets.loaded import with_notes_of
from ..datasets.rows import cases_from_rows
from ..model.case import TestCase

CaseLike = TestCase | Mapping[str, Any]
"""A case, or a dict with the keys of a dataset file."""
CaseSource = str | os.PathLike[str] | Iterable[CaseLike]

_LANGSMITH = "langsmith://"


def load_cases(
    source: CaseSource, *, fields: Mapping[str, str] | None = None, encoding: str | None = None
) -> list[TestCase]:
    """The cases of a dataset, a suite, a list of dicts or a data frame.

    `fields` names a field's column: `{"input": "ticket"}`. `encoding` is that of a CSV or TSV file.
    """
    if isinstance(source, str | os.PathLike):
        return load_file(source, fields, encoding)[1]
    return as_cases(source, fields)


def as_cases(cases: Iterable[CaseLike], fields: Mapping[str, str] | None = None) -> list[TestCase]:
    if is_frame(cases):
        return cases_from_rows(rows_of_frame(cases), "the data frame", fields)
    if isinstance(cases, str | os.PathLike | Mapping) or not isinstance(cases, Iterable):
        raise ProctorError("Pass a list of cases. load_cases(path) reads one from a file.")
    given = list(cases)
    ready = [case for case in given if isinstance(case, TestCase)]
    if len(ready) == len(given):
        return with_notes_of(cases, ready)
    return cases_from_rows(given, "the cases", fields)


def load_file(
    source: str | os.PathLike[str], fields: Mapping[str, str] | None = None, encoding: str | None = None
) -> tuple[dict[str, object], list[TestCase]]:
    """A suite's settings, not yet validated, and its cases. A dataset has no settings."""
    return _load(os.fspath(source), fields or {}, encoding, visited=())


def _load(
    source: str, fields: Mapping[str, str], encoding: str | None, visited: tuple[Path, ...]
) -> tuple[dict[str, object], list[TestCase]]:
    if source.startswith(_LANGSMITH):
        from ..langsmith.pull import pull

        return {}, pull(source, fields or None)
    settings, cases, fields = read_file(source, fields, encoding)
    if not isinstance(cases, str):
        _locate_scorers(cases, Path(source).expanduser().parent)
        return settings, cases
    suite = Path(source).expanduser()
    if suite.resolve() in visited:
        raise ProctorError(f"{source}: its cases lead back to itself. Point `cases` at a dataset.")
    if not cases.startswith(_LANGSMITH):
        cases = str(suite.parent / os.path.expanduser(cases))
    if encoding is None and settings.get("encoding") is not None:
        encoding = str(settings["encoding"])
    return settings, _load(cases, fields, encoding, (*visited, suite.resolve()))[1]


def _locate_scorers(cases: list[TestCase], folder: Path) -> None:
    """The specs stay as they were written, so that a case's digest is the same from any folder."""
    for case in cases:
        references = case.scorers, case.fixture, case.mock_tools
        if any(references) and ".py:" in repr(references):
            case.scorers_folder = os.path.abspath(folder / (case.scorers_folder or ""))
