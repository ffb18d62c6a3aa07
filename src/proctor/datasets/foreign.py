"""Values that other tools' files hold in another shape than a case does."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET

from .._util.errors import ProctorError
from .._util.values import show
from ..model.case import Turn
from . import assertions, options
from .fields import read_options, read_values
from .names import NULL_IS_NO_ANSWER, RIGHT_OPTION, field_named, holds_a_check, normalize_name
from .values import Notation, Unsupported, as_string, parse_json_cell, read_mapping, read_value

# Temporary fields. `reshape` turns what is read into them into real fields of a case.
ASSERTIONS = "assertions"
EVALUATORS = "evaluators"
VARIABLES = "vars"
OPTIONS = "options"
OPTIONS_OR_SETTINGS = "options or settings"
_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}


class _Answers(NamedTuple):
    """A list under another tool's name for the expected value."""

    items: list[Any]
    is_any_of: bool


class _Conversation(NamedTuple):
    messages_by_turn: list[Any]


def read_reference(value: Any, notation: Notation) -> Any:
    value = read_value(value, notation)
    return _Answers(value, is_any_of=False) if _are_texts(value) else value


def read_any_of(value: Any, notation: Notation) -> Any:
    if type(value) is str and "[" not in value:
        return value
    if notation is not Notation.DATA and re.fullmatch(r"""\s*\[\s*["'].*["']\s*\]\s*""", value, re.DOTALL):
        value = parse_json_cell(value)
    if _are_texts(value):
        return _Answers(list(map(str, value)), is_any_of=True)
    return read_value(value, notation)


def read_plural(value: Any, notation: Notation) -> Any:
    if notation is not Notation.DATA:
        value = parse_json_cell(value)
        if isinstance(value, str) and re.search(r"[;|]", value):
            raise Unsupported('a cell with ; or | may hold one answer or several. Write a list like ["a", "b"].')
    if isinstance(value, dict) and "text" in value:  # SQuAD's, which also say where each is in the passage.
        value = value["text"]
    return _Answers(list(read_values(value, Notation.DATA)), is_any_of=True)


def read_question(value: Any, notation: Notation) -> Any:
    """Messages may be grouped by turn, as in BFCL, or have a `type` for a role, as in Ragas."""
    if type(value) is str:
        return value
    value = read_value(value, notation)
    if not (isinstance(value, list) and value):
        return value
    if all(_are_messages(turn, "role") for turn in value):
        return value[0] if len(value) == 1 else _Conversation(value)
    if _are_messages(value, "type") and all(str(message["type"]) in _ROLES for message in value):
        if value[-1]["type"] != "human":
            raise Unsupported("this is a finished conversation, with the agent's replies. Give the user's as `turns`.")
        return [{"role": _ROLES[message["type"]], "content": message["content"]} for message in value]
    return value


def read_option(value: Any, notation: Notation) -> Any:
    return UNSET if value in (None, "") else as_string(value).strip()


def read_options_or_settings(value: Any, notation: Notation) -> Any:
    """A column called `options` may as well hold settings, which `reshape` keeps as metadata."""
    is_list = isinstance(value, list) or (isinstance(value, str) and value.lstrip().startswith("["))
    if is_list or (isinstance(value, dict | str) and re.match(r"""\s*(\{["']A["']|\(?A[.)])""", str(value), re.I)):
        return read_options(value, notation)
    return read_value(value, notation)


def read_variables(value: Any, notation: Notation) -> Any:
    read_mapping(value, notation)  # Only as a check, since its copy turns an unquoted 1.10 into a number.
    return {name: read_value(item, Notation.DATA) for name, item in parse_json_cell(value).items()}


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def _are_messages(value: Any, role_key: str) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(item, dict) and {role_key, "content"} <= item.keys() for item in value)


def reshape(values: dict[str, Any], row: Mapping[Any, Any]) -> None:
    """Turn what the columns of `row` were read as into the fields of a case."""
    if type(values.get("input_data")) is _Conversation:
        values["turns"] = tuple(map(Turn, values.pop("input_data").messages_by_turn))
    if OPTIONS in values:
        options.from_columns(values.pop(OPTIONS), values)
    if OPTIONS_OR_SETTINGS in values:
        given = values.pop(OPTIONS_OR_SETTINGS)
        if isinstance(given, tuple):
            values["choices"] = given
        else:
            values.setdefault("metadata", {})["options"] = given
    if "choices" in values:
        _use_other_column(values, row)
        _use_labels(values, row)
    expected = values.get("expected_output", UNSET)
    if type(expected) is str and len(expected) == 1 and "metadata" in values and "choices" not in values:
        options.check_none_dropped(expected, row)
    if type(expected) is _Answers:
        _place_answers(values.pop("expected_output"), values)
    elif expected is None and not NULL_IS_NO_ANSWER.isdisjoint(map(normalize_name, row)):
        del values["expected_output"]
    if ASSERTIONS in values or VARIABLES in values:
        _apply_promptfoo(values, row)
    if EVALUATORS in values:
        assertions.apply(values.pop(EVALUATORS), values, variables=None)


def _use_other_column(values: dict[str, Any], row: Mapping[Any, Any]) -> None:
    """Files that mix kinds of question have a null `answer` beside the `label` of the right option."""
    extras = values.get("metadata", ())
    names = [name for name in extras if normalize_name(name) in RIGHT_OPTION and row.get(name) is not None]
    if names and values.get("expected_output", UNSET) is None:
        expected = values["metadata"].pop(names[0])
        values["expected_output"] = read_any_of(expected, Notation.DATA)


def _use_labels(values: dict[str, Any], row: Mapping[Any, Any]) -> None:
    """ARC gives each option a label, which may be a digit, and names the right one by that."""
    written = row.get("choices")
    if isinstance(written, str) and written.lstrip().startswith("{"):
        written = parse_json_cell(written)
    if isinstance(written, dict) and len(written.get("label") or ()) == len(values["choices"]):
        options.from_labels(written["label"], values)


def _place_answers(answers: _Answers, values: dict[str, Any]) -> None:
    turns = values.get("turns", ())
    if len(turns) == len(answers.items):  # As in MT-bench, where a turn with no reference has an empty one.
        if any(turn.expected_output is not UNSET for turn in turns):
            raise ProctorError("the turns have expected values, and there is a list of them too. Keep one.")
        pairs = zip(turns, answers.items, strict=True)
        values["turns"] = tuple(turn if text == "" else turn.replace(expected_output=text) for turn, text in pairs)
    elif turns and not answers.is_any_of:
        raise ProctorError(f"there are {len(turns)} turns and {len(answers.items)} references. Give one for each.")
    elif not answers.is_any_of:
        values["expected_output"] = answers.items
    elif "choices" in values and len(answers.items) > 1:
        raise Unsupported("several options are right. If any one of them will do, list them under `accepted`.")
    else:
        values["accepted"] = (*answers.items, *values.get("accepted", ()))


def _apply_promptfoo(values: dict[str, Any], row: Mapping[Any, Any]) -> None:
    written = [each for column in values.pop(ASSERTIONS, {}).values() for each in column]
    variables = values.pop(VARIABLES, {})
    assertions.apply(written, values, {**row, **variables})
    for name in assertions.variables_in(written):
        if _names_an_answer(name):  # It is there for the assertion, and the agent must not see it.
            variables.pop(name, None)
    for name, value in variables.items():
        if isinstance(value, str) and value.startswith("file://"):
            raise Unsupported(f"the variable {name} is a file:// path, which is not read. Write its value.")
        if isinstance(value, list) and value and not isinstance(value[0], dict):
            raise Unsupported(f"the variable {name} is a list, such as {show(value, 40)}. Write a case for each item.")
    if variables and "input_data" in values:
        raise ProctorError("there are both vars and an input. Keep one.")
    if variables:
        has_one = len(variables) == 1 and (VARIABLES in row or sum(map(is_variable, row)) == 1)
        values["input_data"] = next(iter(variables.values())) if has_one else variables


def is_variable(name: object) -> bool:
    """Whether a column of promptfoo's table is one for the prompt."""
    field = field_named(name)
    is_own = re.match(r"__|metadata\.|column \d+$", str(name))  # The last is a column with no heading.
    return field in (None, "input_data") and not is_own and not holds_a_check(name)


def _names_an_answer(name: str) -> bool:
    field = field_named(name)
    return field in ("expected_output", "rubric") or name == "label" or holds_a_check(name)


def share_checks(document: dict[str, Any], rows: list[Any]) -> None:
    """Move the checks that a file has for all of its cases into each of them."""
    cases = [row for row in rows if isinstance(row, dict)]
    shared = document.pop("defaultTest", None) or {}
    if not isinstance(shared, dict) or not shared.keys() <= {"assert", "vars"}:
        raise ProctorError(f"defaultTest may hold assert and vars, not {show(shared, 80)}. Remove the rest.")
    if document.pop("report_evaluators", None):
        raise ProctorError("Proctor cannot run report_evaluators. Remove them.")
    evaluators = document.pop(EVALUATORS, None)
    is_pydantic_evals = evaluators is not None or any(EVALUATORS in case for case in cases)
    for case in cases:
        try:
            if "assert" in shared:
                case["assert"] = shared["assert"] + (case.get("assert") or [])
            if VARIABLES in shared:
                case[VARIABLES] = shared[VARIABLES] | (case.get(VARIABLES) or {})
            if is_pydantic_evals:
                case[EVALUATORS] = (case.get(EVALUATORS) or []) + (evaluators or [])
        except TypeError:
            raise ProctorError("assert and evaluators must be lists, and vars a mapping. Correct them.") from None
        if is_pydantic_evals and "name" in case and "id" not in case:
            case["id"] = case.pop("name")
