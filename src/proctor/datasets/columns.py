"""Which column holds which field of a case."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._util.errors import ProctorError, unknown
from .._util.values import show
from . import assertions, foreign
from .fields import (
    FIELD_NAMED,
    READERS,
    SHORT_NAMES,
    Notation,
    Reader,
    Unsupported,
    as_typed,
    exported,
    only_key,
    squeezed,
    unwrapped,
)
from .names import (
    ALIASES,
    ANY_OF,
    LABELLED_TEXTS,
    PASSAGES,
    PLURALS,
    RIGHT_OPTION,
    check_in_outputs,
    field_named,
    holds_a_check,
    likely_field,
)
from .options import option_columns

_WRAPPERS = ("inputs", "outputs", "referenceoutputs")
_DOTTED = re.compile(r"(inputs?|outputs?|expected|metadata)\.(\S.*)", re.IGNORECASE | re.ASCII)
_EXPORTED = re.compile(r"(input|output|metadata)[_ ](?!tokens|length)(\S.*)", re.IGNORECASE | re.ASCII)
_WRAPPED = re.compile(r"(in|out)put(s\.|_| )", re.IGNORECASE)
_PREFIXES = {"input": "input_data", "output": "expected_output", "expected": "expected_output", "metadata": "metadata"}
_NOT_TYPOS = (
    *("score", "scores", "stage", "stats", "container", "preference", "approved", "approver", "turn", "options"),
    *("notes", "codes", "modes"),
)
_ASSERTION_CELLS = re.compile(r"__expected\d*", re.IGNORECASE)
_PROMPTFOO_LABELS = ("__description", "__metadata", "__metric")
QUESTION_FIELDS = frozenset(("input_data", "turns", "goal"))


class Column(NamedTuple):
    """Where a value comes from (`name`, then `path` inside it) and where it goes (`field`, under `key` if given)."""

    name: Any
    field: str
    read: Reader
    key: str | None = None
    path: tuple[str, ...] = ()

    def dropped_key(self, value: Any, notation: Notation) -> str | None:
        """The key that the value has in LangSmith's `inputs`, if it is read without that key."""
        if self.read is unwrapped:
            return only_key(value, notation)
        return None if self.key or self.path else _key_in_name(self.name)


class Mismatch(ProctorError):
    """The columns do not make a case. There is one argument for each reason."""


class Columns:
    """Matches column names to fields. `fields` holds the user's choices, which come first."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in (*fields, *fields.values())):
            raise ProctorError(f"fields maps a field to its column, like {{input: ticket}}, not {show(fields, 60)}.")
        self._chosen = {_target(field): name for field, name in fields.items()}
        self._chosen_names = {squeezed(part) for name in fields.values() for part in (name, name.split(".")[0])}
        self._unseen = dict(self._chosen)
        self._seen: dict[Any, str] = {}
        self.extras: dict[str, None] = {}
        """The columns that became metadata without being asked to."""

    def recognises(self, name: str) -> bool:
        plain = squeezed(name)
        known = plain in FIELD_NAMED or plain in ALIASES or (bool(plain) and plain in self._chosen_names)
        known = known or plain in LABELLED_TEXTS or bool(_ASSERTION_CELLS.fullmatch(name))
        return known or bool(_part(name) or _part(name, _EXPORTED))

    def asks(self, name: str) -> bool:
        """Whether a column of this name could hold what the agent is asked."""
        plain = squeezed(name)
        return field_named(name) in QUESTION_FIELDS or plain in self._chosen_names

    def match(self, names: Sequence[Any]) -> list[Column]:
        columns = self._chosen_columns(names)
        for step in (_tools_own_names, self._own_names, _common_names, _multiple_choice, _parts, _labelled_texts):
            taken = {column.name for column in columns}
            filled = {column.field for column in columns} | {field for field, key in self._chosen if key is None}
            columns += step([name for name in names if name not in taken], filled)
        taken, filled = {column.name for column in columns}, {column.field for column in columns}
        others = [name for name in names if name not in taken]
        columns += [Column(name, "metadata", _extra(name), str(name)) for name in others]
        self.extras |= dict.fromkeys(map(str, others))
        if foreign.OPTIONS_OR_SETTINGS in filled:
            self.extras["options"] = None
        unchecked = [name for name in others if not _is_refused(name, filled)]
        reasons = [*_near_misses(unchecked, filled), *self._changes_of_meaning(columns)]
        if not reasons and not filled & {*QUESTION_FIELDS, foreign.VARIABLES}:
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
                columns.append(Column(name, field, as_typed if key else _reader(name, field, exported), key))
                self.found(columns[-1])
            elif (name := _find(first, names)) is not None:
                columns.append(Column(name, field, as_typed if key else READERS[field], key, tuple(rest)))
        return columns

    def _own_names(self, names: list[Any], filled: set[str]) -> list[Column]:
        if "input_data" not in filled and {"instruction", "input"} <= set(map(squeezed, names)):
            raise Mismatch(_ambiguity("input_data", ["instruction", "input"]))  # each holds half of the question
        return _named(names, FIELD_NAMED, filled - {"metadata"})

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
    if field := FIELD_NAMED.get(squeezed(name)):
        return field, None
    if part := _part(name):
        return part
    raise unknown("field", name, SHORT_NAMES.values())


def _find(wanted: str, names: Sequence[Any]) -> Any:
    if wanted in names:
        return wanted
    return next((name for name in names if squeezed(name) == (squeezed(wanted) or None)), None)


def _reader(name: Any, field: str, for_wrapper: Reader) -> Reader:
    return for_wrapper if squeezed(name) in _WRAPPERS and READERS[field] is as_typed else READERS[field]


def _tools_own_names(names: list[Any], filled: set[str]) -> list[Column]:
    """Those by which promptfoo and pydantic-evals hold their checks."""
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
    questions = [name for name in names if field_named(name) in QUESTION_FIELDS]
    is_chosen = bool(filled & QUESTION_FIELDS)
    if "vars" in names and not (is_chosen or questions):
        columns.append(Column("vars", foreign.VARIABLES, foreign.read_variables))
    elif has_cells and not is_chosen and all(map(foreign.is_variable, questions)):
        columns += [Column(name, foreign.VARIABLES, as_typed, name) for name in names if foreign.is_variable(name)]
    if any(column.field != foreign.EVALUATORS for column in columns):
        options = [name for name in names if name in ("options", "threshold", "provider", "providerOutput")]
        columns += [Column(name, "metadata", _refusal(name), name) for name in options if not has_cells]
    return columns


def _common_names(names: list[Any], filled: set[str]) -> list[Column]:
    columns = _named(names, ALIASES, filled | {"input_data"} if "turns" in filled else filled)
    return [column._replace(read=_reader_of_alias(column)) for column in columns]


def _reader_of_alias(column: Column) -> Reader:
    name = squeezed(column.name)
    if name in _WRAPPERS:
        return _read_outputs if column.field == "expected_output" else column.read
    if column.field == "input_data":
        return foreign.read_question
    if column.field != "expected_output":
        return column.read
    if name in PLURALS:
        return foreign.read_plural
    return foreign.read_any_of if name in ANY_OF else foreign.read_reference


def _read_outputs(value: Any, notation: Notation) -> Any:
    key = only_key(value, notation)
    if key and (field := check_in_outputs(key)):
        raise Unsupported(_not_an_answer(key, field, f"outputs.{key}", "outputs"))
    return unwrapped(value, notation)


def _not_an_answer(key: str, field: str, source: str, column: str) -> str:
    remedy = f"Use --field {field}={source}, or --field expected={column} for a scorer of your own."
    return f"{key!r} is a check, and would be compared with the answer. {remedy}"


def _labelled_texts(names: list[Any], filled: set[str]) -> list[Column]:
    if filled & {*QUESTION_FIELDS, foreign.VARIABLES} or "actual" in names:  # There, `label` is a verdict.
        return []
    columns = _named(names, LABELLED_TEXTS, filled)
    is_whole = {"input_data", "expected_output"} <= filled | {column.field for column in columns}
    return columns if is_whole else []


def _multiple_choice(names: list[Any], filled: set[str]) -> list[Column]:
    columns = []
    if "choices" not in filled:
        series = option_columns(names)
        columns = [Column(name, foreign.OPTIONS, foreign.read_option, squeezed(name)[-1].upper()) for name in series]
        if not series and (name := _find("options", names)):
            columns = [Column(name, foreign.OPTIONS_OR_SETTINGS, foreign.read_options)]
    if (columns or "choices" in filled) and not filled & {"expected_output", "accepted"}:
        # In a file for calibration, `label` is the verdict on the answer in `actual`.
        found = (_find(each, names) for each in RIGHT_OPTION if each != "label" or "actual" not in names)
        if name := next(filter(None, found), None):
            columns.append(Column(name, "expected_output", as_typed))
    return columns


def _is_refused(name: Any, filled: set[str]) -> bool:
    """One that begins like `expected` is a near miss for it while no other column holds it."""
    is_near_miss = _likely_field(squeezed(name), frozenset(filled)) and not likely_field(name)
    is_near_miss = is_near_miss and not str(name).startswith("__")
    return _holds_a_check(name) and not is_near_miss


def _holds_a_check(name: Any) -> bool:
    return holds_a_check(name) or (str(name).startswith("__") and not name.startswith((*_PROMPTFOO_LABELS, "__index")))


def _extra(name: Any) -> Reader:
    return _refusal(name) if _holds_a_check(name) else as_typed


def _refusal(name: Any) -> Reader:
    """Exports have every column, so one that holds a check is refused only where it is filled in."""
    field = likely_field(name)
    if field in SHORT_NAMES:
        remedy = f"Did you mean {field!r}? Rename it,"
    elif field == PASSAGES:
        remedy = "Put the passages' ids or sources under `documents` in its place,"
    else:
        remedy = "Write it as a `rubric` or a scorer,"

    def refuse(value: Any, notation: Notation) -> Any:
        if value not in (None, "", [], {}, "[]"):
            keep = f"--field 'metadata.{name}={name}'"
            raise Unsupported(f"it holds a check that would not be made. {remedy} or keep it unchecked with {keep}.")
        return value

    return refuse


def _named(names: list[Any], known: Mapping[str, str], filled: set[str]) -> list[Column]:
    rivals: dict[str, list[Any]] = {}
    for name in names:
        if (field := known.get(squeezed(name))) and field not in filled:
            rivals.setdefault(field, []).append(name)
    if reasons := [_ambiguity(field, names) for field, names in rivals.items() if len(names) > 1]:
        raise Mismatch(*reasons)
    return [Column(name, field, _reader(name, field, unwrapped)) for field, [name] in rivals.items()]


def _ambiguity(field: str, names: list[Any]) -> str:
    short = SHORT_NAMES[field]
    return f"each of {_listing(names)} could be the {short} field. Choose one with --field {short}=COLUMN."


def _parts(names: list[Any], filled: set[str]) -> list[Column]:
    """Columns that each hold one key of a field: `input.city`, or `input_city` as LangSmith's CSV export has it."""
    found = {name: _part(name) or (None if filled & QUESTION_FIELDS else _part(name, _EXPORTED)) for name in names}
    parts = {name: part for name, part in found.items() if part and part[0] not in filled - {"metadata"}}
    counts = Counter(field for field, _ in parts.values())
    for name, (field, key) in parts.items():
        if field == "expected_output" and counts[field] == 1 and (check := check_in_outputs(key)):
            raise Mismatch(_not_an_answer(key, check, name, name))
    return [
        Column(name, field, as_typed, None if counts[field] == 1 and _WRAPPED.match(name) else key)
        for name, (field, key) in parts.items()
    ]


def _part(name: Any, pattern: re.Pattern[str] = _DOTTED) -> tuple[str, str] | None:
    found = pattern.fullmatch(str(name))
    return (_PREFIXES[found[1].lower().removesuffix("s")], found[2]) if found else None


@lru_cache(maxsize=256)
def _key_in_name(name: Any) -> str | None:
    """`topic` for the column `input_topic`."""
    if not _WRAPPED.match(str(name)) or squeezed(name) in FIELD_NAMED:
        return None
    part = _part(name) or _part(name, _EXPORTED)
    return part[1] if part and " " not in name else None


def _near_misses(names: list[Any], filled: set[str]) -> Iterable[str]:
    for name in names:
        if field := _likely_field(squeezed(name), frozenset(filled)):
            yield (
                f"{name!r} is not a field. Did you mean {SHORT_NAMES[field]!r}? "
                f"Rename it, or to keep it as metadata call it 'metadata.{name}'."
            )


@lru_cache(maxsize=1024)
def _likely_field(name: str, filled: frozenset[str]) -> str | None:
    if name in FIELD_NAMED or name in ALIASES or name in _NOT_TYPOS:
        return None
    from rapidfuzz.distance import OSA

    candidates = {**FIELD_NAMED, **{alias: field for alias, field in ALIASES.items() if field not in filled}}
    for known, field in sorted(candidates.items(), key=lambda item: OSA.distance(name, item[0], score_cutoff=2)):
        slips = 2 if len(known) >= 8 and name[:2] == known[:2] else 1 if len(known) >= 4 else 0
        is_cut_short = len(name) >= 7 and known in FIELD_NAMED and known.startswith(name) and field not in filled
        is_another_id = field == "case_id" and known not in FIELD_NAMED
        if (OSA.distance(name, known, score_cutoff=2) <= slips or is_cut_short) and not is_another_id:
            return None if name == f"{known}id" else field
    return "expected_output" if name.startswith("expect") and "expected_output" not in filled else None


def _listing(names: Iterable[Any]) -> str:
    shown = [show(name, 40) for name, _ in zip(names, range(21), strict=False)]
    return ", ".join(shown[:20]) + ", ..." * (len(shown) > 20)
