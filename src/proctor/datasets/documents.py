"""JSON, JSON Lines and YAML files: what shape a document has, and where its cases are."""

import re
from collections.abc import Mapping
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from .._util.errors import ProctorError
from .._util.values import show
from ..model.case import TestCase
from .columns import Columns
from .files import check_not_fenced, open_unicode
from .foreign import share_checks
from .json_text import add_json_lines, holds_an_array, parse_json
from .names import FIELDS_BY_NAME, field_of_check, holds_a_check, normalize_name
from .rows import CaseList
from .values import copy_data

_LIST_KEYS = ("examples", "data", "rows", "items", "records", "samples", "tests", "testcases", "questions", "goldens")
_BEGINS_DATA = re.compile(r"\s*([\[{]|- |\w+: )")
_NO_BREAK_SPACE = re.compile(r"[ -]*(\w+:)?\u00a0")


class Document(NamedTuple):
    """What a file holds. A dataset has no settings, and a suite's are not yet validated."""

    settings: dict[str, Any]
    cases: list[TestCase] | str
    """The cases, or the source that holds them."""
    fields: Mapping[str, str]


def read_document(path: Path, fields: Mapping[str, str]) -> Document:
    try:
        return _read_document(path, fields)
    except ProctorError:
        _check_not_pasted(path)
        raise


def _check_not_pasted(path: Path) -> None:
    """Names a Markdown fence or a no-break space as the cause, which the parsers' own errors do not."""
    with open_unicode(path) as lines:
        check_not_fenced(path, islice(takewhile(lambda line: not _BEGINS_DATA.match(line), lines), 20))
    if path.suffix.lower() not in (".yaml", ".yml"):
        return
    with open_unicode(path) as lines:
        for number, line in enumerate(lines, 1):
            if _NO_BREAK_SPACE.match(line):
                problem = "there is a no-break space (U+00A0) where YAML needs an ordinary one."
                raise ProctorError(f"{path}, line {number}: {problem} Replace it.") from None


def _read_document(path: Path, fields: Mapping[str, str]) -> Document:
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson") and not holds_an_array(path):
        cases = CaseList(str(path), "line", Columns(fields))
        add_json_lines(path, cases)
        return Document({}, cases.finish(), fields)
    if suffix in (".yaml", ".yml"):
        from .yaml_text import parse_yaml

        documents = parse_yaml(path)
    else:
        documents = parse_json(path)
    document = documents[0] if len(documents) == 1 else documents
    if isinstance(document, dict) and "cases" in document:
        return _suite(path, document, fields)
    return Document({}, _cases(path, document, fields), fields)


def _suite(path: Path, suite: dict[str, Any], fields: Mapping[str, str]) -> Document:
    try:
        if isinstance(suite["cases"], list):
            share_checks(suite, suite["cases"])
        settings = copy_data({key: value for key, value in suite.items() if key not in ("cases", "fields", "$schema")})
        own_fields = suite.get("fields") or {}
        Columns(own_fields)  # To check them here, where the error can name the suite.
    except ProctorError as error:
        raise ProctorError(f"{path}: {error}") from None
    overridden = set(map(_field_of, fields))
    kept = {key: str(name) for key, name in own_fields.items() if _field_of(key) not in overridden}
    fields = {**kept, **fields}
    cases = [] if suite["cases"] is None else suite["cases"]
    if isinstance(cases, list):
        return Document(settings, _cases(path, cases, fields), fields)
    if isinstance(cases, str) and cases.strip():
        return Document(settings, str(cases), fields)
    raise ProctorError(f"{path}: cases must be a list of cases or the path of a dataset, not {show(cases, 60)}.")


def _field_of(key: str) -> str:
    """A key of `fields` in one spelling, since `input` and `input_data` are the same field."""
    return FIELDS_BY_NAME.get(normalize_name(key), key)


def _cases(path: Path, document: Any, fields: Mapping[str, str]) -> list[TestCase]:
    if not fields and _is_adk(path, document):
        from .adk import read_adk

        return read_adk(path, document)
    columns = Columns(fields)
    rows = document if isinstance(document, list) else _rows_in(path, document, columns)
    has_lines = bool(rows) and all(hasattr(row, "line") for row in rows)
    cases = CaseList(str(path), "line" if has_lines else "case", columns)
    if isinstance(document, dict) and document.keys() & {"prompts", "providers"} and "tests" in document:
        cases.notes.append(f"The prompts and providers of {path.name} were not used. The agent takes their place.")
    for number, row in enumerate(rows, 1):
        cases.add(row.line if has_lines else number, row)
    return cases.finish()


def _rows_in(path: Path, document: Any, columns: Columns) -> list[Any]:
    """The rows of a document that is not a list: those of an export's one list, or the document as a single case."""
    if document is None or document == {}:
        return []
    if isinstance(document, dict):
        lists = [rows for key, rows in document.items() if normalize_name(key) in _LIST_KEYS and isinstance(rows, list)]
        if any(map(columns.asks, document)):
            return [document]
        if len(lists) == 1 and not any(normalize_name(key) in ("agent", "scorer", "scorers") for key in document):
            _share_checks(path, document, lists[0])
            return lists[0]
        if "tests" in document and "prompts" in document:
            raise ProctorError(f"{path} has its tests in {show(document.get('tests'), 60)}. Run that file instead.")
    found = f"the keys {show(list(document), 120)}" if isinstance(document, dict) else show(document, 60)
    raise ProctorError(f"{path} holds {found}. Write a list of cases, or a suite with a `cases` key.")


def _share_checks(path: Path, export: dict[str, Any], rows: list[Any]) -> None:
    try:
        share_checks(export, rows)
    except ProctorError as error:
        raise ProctorError(f"{path}: {error}") from None
    for key, value in export.items():
        is_check = holds_a_check(key) or field_of_check(key) or key in ("scenarios", "metrics")
        if value and is_check and key != "assertionTemplates":  # A case that uses one is refused for it.
            raise ProctorError(f"{path}: {key!r} is outside the cases, and would not be checked. Move it into them.")


def _is_adk(path: Path, document: Any) -> bool:
    if isinstance(document, dict):
        return "eval_cases" in document or "evalCases" in document
    if not (isinstance(document, list) and document and all(isinstance(row, dict) for row in document)):
        return False
    if "name" in document[0] and isinstance(document[0].get("data"), list):
        return not any(map(Columns({}).asks, document[0]))
    # Plain datasets have `query` and `reference` columns too, and their rows are not one conversation.
    named_so = path.name.lower().endswith((".test.json", ".evalset.json"))
    return "query" in document[0] and (named_so or any("expected_tool_use" in row for row in document))
