"""Which column holds which field of a case."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from .._util.errors import ProctorError, unknown
from .._util.values import show
from . import assertions, foreign
from .extra_columns import extra_reader, near_misses, refusing_reader
from .fields import READERS
from .names import (
    ALIASES,
    ANY_OF,
    FIELDS_BY_NAME,
    LABELLED_TEXTS,
    PLURALS,
    RIGHT_OPTION,
    SHORT_NAMES,
    WRAPPERS,
    check_in_outputs,
    field_named,
    normalize_name,
)
from .options import option_columns
from .values import Notation, Reader, Unsupported, read_unwrapped, read_value, read_wrapper, wrapper_key

_DOTTED = re.compile(r"(inputs?|outputs?|expected|metadata)\.(\S.*)", re.IGNORECASE | re.ASCII)
_EXPORTED = re.compile(r"(input|output|metadata)[_ ](?!tokens|length)(\S.*)", re.IGNORECASE | re.ASCII)
_WRAPPED = re.compile(r"(in|out)put(s\.|_| )", re.IGNORECASE)
_PREFIXES = {"input": "input_data", "output": "expected_output", "expected": "expected_output", "metadata": "metadata"}
_ASSERTION_CELLS = re.compile(r"__expected\d*", re.IGNORECASE)
_MOST_LISTED = 20
_QUESTION_FIELDS = frozenset(("input_data", "turns", "goal"))


class Column(NamedTuple):
    """Where a value comes from (`name`, then `path` inside it) and where it goes (`field`, under `key` if given)."""

    name: Any
    field: str
    read: Reader
    key: str | None = None
    path: tuple[str, ...] = ()

    def dropped_key(self, value: Any, notation: Notation) -> str | None:
        """The key that the value has in LangSmith's `inputs`, if it is read without that key."""
        if self.read is read_unwrapped:
            return wrapper_key(value, notation)
        return None if self.key or self.path else _key_in_name(self.name)


class Mismatch(ProctorError):
    """The columns do not make a case. There is one argument for each reason."""


class Columns:
    """Matches column names to fields. `fields` holds the user's choices, which come first."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in (*fields, *fields.values())):
            raise ProctorError(f"fields maps a field to its column, like {{input: ticket}}, not {show(fields, 60)}.")
        self._chosen = {_target(field): name for field, name in fields.items()}
        self._chosen_names = {normalize_name(part) for name in fields.values() for part in (name, name.split(".")[0])}
        self._unseen = dict(self._chosen)
        self._seen: dict[Any, str] = {}
        self.extras: dict[str, None] = {}
        """The columns that became metadata without being asked to."""

    def recognises(self, name: str) -> bool:
        """Whether a cell with this text could be the heading of a field's column."""
        normalized = normalize_name(name)
        if field_named(name) or normalized in LABELLED_TEXTS or (normalized and normalized in self._chosen_names):
            return True
        return bool(_ASSERTION_CELLS.fullmatch(name) or _part(name) or _part(name, _EXPORTED))

    def asks(self, name: str) -> bool:
        """Whether a column of this name could hold what the agent is asked."""
        return field_named(name) in _QUESTION_FIELDS or normalize_name(name) in self._chosen_names

    def match(self, names: Sequence[Any]) -> list[Column]:
        """Each step takes the names that it knows, of those that the earlier steps left. Raises Mismatch."""
        columns = self._chosen_columns(names)
        for step in (_check_columns, self._own_names, _aliases, _multiple_choice, _parts, _classification_columns):
            taken = {column.name for column in columns}
            filled = {column.field for column in columns} | {field for field, key in self._chosen if key is None}
            columns += step([name for name in names if name not in taken], filled)
        taken = {column.name for column in columns}
        filled = {column.field for column in columns}
        others = [name for name in names if name not in taken]
        columns += [Column(name, "metadata", extra_reader(name), str(name)) for name in others]
        self.extras |= dict.fromkeys(map(str, others))
        if foreign.OPTIONS_OR_SETTINGS in filled:
            self.extras["options"] = None
        reasons = [*near_misses(others, filled), *self._changes_of_meaning(columns)]
        if not reasons and not filled & {*_QUESTION_FIELDS, foreign.VARIABLES}:
            reasons.append(f"none of {_listing(names)} is the input. Rename one to input, or use --field input=COLUMN.")
        if reasons:
            raise Mismatch(*reasons)
        return sorted(columns, key=lambda column: column.key is not None)  # a whole mapping before keys are added to it

    def never_seen(self) -> list[str]:
        """A complaint for each chosen column that no row had."""
        return [
            f"there is no column {name!r} for {SHORT_NAMES[field]}. Choose from: {_listing(self._seen)}."
            for (field, _), name in self._unseen.items()
        ]

    def found(self, column: Column) -> None:
        self._unseen.pop((column.field, column.key), None)

    def _chosen_columns(self, names: Sequence[Any]) -> list[Column]:
        columns = []
        for (field, key), wanted in self._chosen.items():
            first, *rest = wanted.split(".")
            if (name := _find(wanted, names)) is not None:
                columns.append(Column(name, field, read_value if key else _reader(name, field, read_wrapper), key))
                self.found(columns[-1])
            elif (name := _find(first, names)) is not None:
                columns.append(Column(name, field, read_value if key else READERS[field], key, tuple(rest)))
        return columns

    def _own_names(self, names: list[Any], filled: set[str]) -> list[Column]:
        if "input_data" not in filled and {"instruction", "input"} <= set(map(normalize_name, names)):
            raise Mismatch(_ambiguity("input_data", ["instruction", "input"]))  # each holds half of the question
        return _named(names, FIELDS_BY_NAME, filled - {"metadata"})

    def _changes_of_meaning(self, columns: list[Column]) -> Iterable[str]:
        for column in columns:
            first = self._seen.setdefault(column.name, column.field)
            if first != column.field and column.name not in self._chosen.values() and not column.path:
                field = column.field if first == "metadata" else first
                yield (
                    f"{column.name!r} is the {SHORT_NAMES.get(field, field)} in some cases and an extra in others. "
                    "Use the same names throughout, or choose with --field."
                )


def _target(name: str) -> tuple[str, str | None]:
    """The field that the left side of `--field` names, and the key in it for a name such as `input.city`."""
    if field := FIELDS_BY_NAME.get(normalize_name(name)):
        return field, None
    if part := _part(name):
        return part
    raise unknown("field", name, SHORT_NAMES.values())


def _find(wanted: str, names: Sequence[Any]) -> Any:
    if wanted in names:
        return wanted
    return next((name for name in names if normalize_name(name) == (normalize_name(wanted) or None)), None)


def _reader(name: Any, field: str, for_wrapper: Reader) -> Reader:
    return for_wrapper if normalize_name(name) in WRAPPERS and READERS[field] is read_value else READERS[field]


def _check_columns(names: list[Any], filled: set[str]) -> list[Column]:
    """The columns in which promptfoo and pydantic-evals keep their checks, and promptfoo's variables."""
    columns = [
        Column(name, foreign.ASSERTIONS, assertions.read_cell, name)
        for name in sorted(names, key=str)  # So that moving a column changes no id.
        if _ASSERTION_CELLS.fullmatch(str(name))
    ]
    has_cells = bool(columns)
    if "assert" in names:
        columns.append(Column("assert", foreign.ASSERTIONS, assertions.read_assertions, "assert"))
    if "evaluators" in names:
        columns.append(Column("evaluators", foreign.EVALUATORS, assertions.read_evaluators))
    questions = [name for name in names if field_named(name) in _QUESTION_FIELDS]
    is_chosen = bool(filled & _QUESTION_FIELDS)
    if "vars" in names and not (is_chosen or questions):
        columns.append(Column("vars", foreign.VARIABLES, foreign.read_variables))
    elif has_cells and not is_chosen and all(map(foreign.is_variable, questions)):
        columns += [Column(name, foreign.VARIABLES, read_value, name) for name in names if foreign.is_variable(name)]
    if any(column.field != foreign.EVALUATORS for column in columns):
        options = [name for name in names if name in ("options", "threshold", "provider", "providerOutput")]
        columns += [Column(name, "metadata", refusing_reader(name), name) for name in options if not has_cells]
    return columns


def _aliases(names: list[Any], filled: set[str]) -> list[Column]:
    columns = _named(names, ALIASES, filled | {"input_data"} if "turns" in filled else filled)
    return [column._replace(read=_reader_of_alias(column)) for column in columns]


def _reader_of_alias(column: Column) -> Reader:
    name = normalize_name(column.name)
    if name in WRAPPERS:
        return _read_outputs if column.field == "expected_output" else column.read
    if column.field == "input_data":
        return foreign.read_question
    if column.field != "expected_output":
        return column.read
    if name in PLURALS:
        return foreign.read_plural
    return foreign.read_any_of if name in ANY_OF else foreign.read_reference


def _read_outputs(value: Any, notation: Notation) -> Any:
    key = wrapper_key(value, notation)
    if key and (field := check_in_outputs(key)):
        raise Unsupported(_not_an_answer(key, field, f"outputs.{key}", "outputs"))
    return read_unwrapped(value, notation)


def _not_an_answer(key: str, field: str, source: str, column: str) -> str:
    remedy = f"Use --field {field}={source}, or --field expected={column} for a scorer of your own."
    return f"{key!r} is a check, and would be compared with the answer. {remedy}"


def _classification_columns(names: list[Any], filled: set[str]) -> list[Column]:
    """The `text` and `label` of a classification set. Beside `actual`, a `label` is a verdict for calibration."""
    if filled & {*_QUESTION_FIELDS, foreign.VARIABLES} or "actual" in names:
        return []
    columns = _named(names, LABELLED_TEXTS, filled)
    is_whole = {"input_data", "expected_output"} <= filled | {column.field for column in columns}
    return columns if is_whole else []


def _multiple_choice(names: list[Any], filled: set[str]) -> list[Column]:
    columns = []
    if "choices" not in filled:
        series = option_columns(names)
        for name in series:
            letter_or_digit = normalize_name(name)[-1].upper()
            columns.append(Column(name, foreign.OPTIONS, foreign.read_option, letter_or_digit))
        if not series and (name := _find("options", names)):
            columns = [Column(name, foreign.OPTIONS_OR_SETTINGS, foreign.read_options_or_settings)]
    if (columns or "choices" in filled) and not filled & {"expected_output", "accepted"}:
        # In a file for calibration, `label` is the verdict on the answer in `actual`.
        found = (_find(each, names) for each in RIGHT_OPTION if each != "label" or "actual" not in names)
        if name := next(filter(None, found), None):
            columns.append(Column(name, "expected_output", read_value))
    return columns


def _named(names: list[Any], known: Mapping[str, str], filled: set[str]) -> list[Column]:
    rivals: dict[str, list[Any]] = {}
    for name in names:
        if (field := known.get(normalize_name(name))) and field not in filled:
            rivals.setdefault(field, []).append(name)
    if reasons := [_ambiguity(field, names) for field, names in rivals.items() if len(names) > 1]:
        raise Mismatch(*reasons)
    return [Column(name, field, _reader(name, field, read_unwrapped)) for field, [name] in rivals.items()]


def _ambiguity(field: str, names: list[Any]) -> str:
    short = SHORT_NAMES[field]
    return f"each of {_listing(names)} could be the {short} field. Choose one with --field {short}=COLUMN."


def _parts(names: list[Any], filled: set[str]) -> list[Column]:
    """Columns that each hold one key of a field: `input.city`, or `input_city` as LangSmith's CSV export has it."""
    parts = {}
    for name in names:
        part = _part(name)
        if part is None and not filled & _QUESTION_FIELDS:
            part = _part(name, _EXPORTED)
        if part and part[0] not in filled - {"metadata"}:
            parts[name] = part
    counts = Counter(field for field, _ in parts.values())
    for name, (field, key) in parts.items():
        if field == "expected_output" and counts[field] == 1 and (check := check_in_outputs(key)):
            raise Mismatch(_not_an_answer(key, check, name, name))
    return [
        Column(name, field, read_value, None if counts[field] == 1 and _WRAPPED.match(name) else key)
        for name, (field, key) in parts.items()
    ]


def _part(name: Any, pattern: re.Pattern[str] = _DOTTED) -> tuple[str, str] | None:
    found = pattern.fullmatch(str(name))
    return (_PREFIXES[found[1].lower().removesuffix("s")], found[2]) if found else None


@lru_cache(maxsize=256)
def _key_in_name(name: Any) -> str | None:
    """`topic` for the column `input_topic`."""
    if not _WRAPPED.match(str(name)) or normalize_name(name) in FIELDS_BY_NAME:
        return None
    part = _part(name) or _part(name, _EXPORTED)
    return part[1] if part and " " not in name else None


def _listing(names: Iterable[Any]) -> str:
    shown = [show(name, 40) for name in islice(names, _MOST_LISTED + 1)]
    if len(shown) > _MOST_LISTED:
        shown[-1] = "..."
    return ", ".join(shown)
