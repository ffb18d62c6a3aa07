"""What each field of a case may look like in a file, and the value that it stands for."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from .._util.errors import ProctorError, unknown
from .._util.values import show
from ..model.case import CASE_FIELDS, TURN_FIELDS, Turn
from ..model.case_fields import Kind
from ..model.choices import LETTERS
from ..model.expectations import Expectations, ExpectedCall
from ..model.mocks import checked_mocks
from .names import FIELDS_BY_NAME, normalize_name
from .scalars import checked_threshold, read_approval, read_boolean, read_count, read_dollars, read_number
from .values import (
    Notation,
    Reader,
    Unsupported,
    as_list,
    as_string,
    cached,
    copy_data,
    parse_json_cell,
    parse_literal,
    read_mapping,
    read_value,
)

_QUOTED_LIST = re.compile(r"""\s*(\[\s*["'“„‘«\]]|\(["'].*["'],( ["'].*["'])?\)\s*$)""")
"""With curly quotes it is refused as JSON, and not taken for one long text."""


def read_text(value: Any, notation: Notation) -> Any:
    if notation is Notation.DATA:
        return as_string(value) or UNSET
    return value.strip()


@cached
def read_texts(value: Any, notation: Notation) -> tuple[str, ...]:
    # Commas and brackets occur in prose, so only a list of quoted texts is taken for a list.
    if notation is not Notation.DATA and _QUOTED_LIST.match(value):
        value = parse_literal(value)
    return tuple(map(as_string, as_list(value)))


def _split(text: str, separators: str) -> list[str]:
    return [part.strip() for part in re.split(separators, text) if part.strip()]


def _read_sources(value: Any, notation: Notation) -> tuple[str, ...]:
    """Ids or sources: a list, or a cell with commas between them. Other tools keep passages under the same names."""
    value = parse_json_cell(value)
    if isinstance(value, str) and notation is not Notation.DATA:
        value = _split(_source(value, may_be_several=True), r"[,;|\n]")
    return tuple(map(_source, as_list(value)))


def _source(value: Any, *, may_be_several: bool = False) -> str:
    """Refuses prose, which is a passage and not its name."""
    if isinstance(value, dict):
        value = next((value[key] for key in ("id", "doc_id", "source", "doc_uri") if key in value), value)
    name = "" if isinstance(value, dict | list | bool | None) else as_string(value).strip()
    words = len(name.split())
    is_too_long = words > 15 and not may_be_several
    is_sentence = words > 3 and name.endswith((".", "!", "。"))
    if not name or is_too_long or is_sentence:
        raise ProctorError(
            f"{show(value, 60)} is not the id or the source of a document. "
            "To keep passages with a case, call their column 'metadata.passages'."
        )
    return name


def read_values(value: Any, notation: Notation) -> tuple[Any, ...]:
    if notation is not Notation.DATA and re.match(r"\s*\[.*\]\s*$", value, re.DOTALL):
        value = parse_literal(value)
    if value == []:
        raise ProctorError("the list is empty, so no answer could be right. Add one, or leave it out.")
    return tuple(read_value(item, notation) for item in as_list(value))


def read_options(value: Any, notation: Notation) -> tuple[str, ...]:
    """A list, a mapping from the letters, ARC's `text` and `label`, or a cell with commas, as Inspect has it."""
    value = parse_json_cell(value)
    if isinstance(value, str) and notation is not Notation.DATA:
        separator = next((mark for mark in "\n|;" if mark in value.strip()), ",")
        value = [option.strip() for option in value.strip().split(separator)]
    if isinstance(value, dict) and value.keys() == {"text", "label"}:
        value = value["text"]
    elif isinstance(value, dict) and "".join(map(str, value)).upper() == LETTERS[: len(value)]:
        value = list(value.values())
    if not isinstance(value, list | tuple):
        raise ProctorError(f'{show(value, 60)} is not a list of options. Write it like ["Oak", "Pear"].')
    return _without_letters(tuple(map(as_string, value)))


def _without_letters(options: tuple[str, ...]) -> tuple[str, ...]:
    """`A. Oak`, `B. Pear` and so on lose their letters, since they are lettered when they are put to the agent."""
    texts = []
    for letter, option in zip(LETTERS, options, strict=False):
        if match := re.match(rf"\(?{letter}[.)]\s*", option, re.IGNORECASE):
            texts.append(option[match.end() :])
    return tuple(texts) if len(texts) == len(options) else options


def _read_rubric(value: Any, notation: Notation) -> Any:
    """A list of criteria is one rubric, a line each."""
    criteria = [text.strip() for text in read_texts(value, notation)]
    if len(criteria) > 1:
        return "\n".join(f"- {text}" for text in criteria)
    return "".join(criteria) or UNSET


def _entries(value: Any) -> list[Any]:
    """A list, the same as JSON, or names with commas between them."""
    value = parse_json_cell(value)
    if not isinstance(value, str):
        return as_list(value)
    if value.strip().lower() in ("none", "no tools"):
        return []
    names = _split(value, r"[,;\n]")
    if not names or not all(re.fullmatch(r"\w[\w.:-]*", name) for name in names):
        raise ProctorError(
            f"{show(value, 60)} is not a list of names. Write names with commas between them, a JSON list, "
            "or none for an empty list. Leave it out to check nothing."
        )
    return names


@cached
def _read_names(value: Any, notation: Notation) -> tuple[str, ...]:
    return tuple(map(as_string, _entries(value)))


@cached
def _read_route(value: Any, notation: Notation) -> tuple[str, ...]:
    """A node's name may hold spaces and slashes, and a route is often written with arrows."""
    value = parse_json_cell(value)
    if isinstance(value, str):
        value = _split(value, r"[,;\n→⇒]|[-=]{0,2}>")
    return tuple(map(as_string, as_list(value)))


def _read_mocks(value: Any, notation: Notation) -> Any:
    mocks = read_mapping(value, notation)
    for mock in mocks.values():
        if isinstance(mock, dict) and isinstance(mock.get("times"), str | float):
            mock["times"] = read_count(mock["times"], notation)
    return checked_mocks(mocks)


def _read_scorers(value: Any, notation: Notation) -> tuple[Any, ...]:
    return tuple(copy_data(_entries(value)))


@cached
def _read_tools(value: Any, notation: Notation) -> tuple[ExpectedCall, ...] | None:
    return Expectations(tools=tuple(map(_read_call, _entries(value)))).tools


_CALL_KEYS = {
    **dict.fromkeys(("tool", "tool_name"), "name"),
    **dict.fromkeys(("arguments", "tool_input", "inputParameters", "input_parameters", "parameters", "input"), "args"),
}
_CALL_READERS: dict[str, Reader] = {
    "name": read_text,
    "args": read_mapping,
    "index": lambda index, notation: index if type(index) is int else read_count(index, notation),
    "succeeded": read_boolean,
    "agent": lambda name, notation: as_string(name),
}
_CALL_NOTES = ("id", "type", "description", "reasoning")
"""What other tools keep with a call, and do not compare."""


def _read_call(call: Any) -> ExpectedCall:
    if isinstance(call, ExpectedCall):
        return call
    if isinstance(call, str):
        call = {"name": call}
    given = {}
    if isinstance(call, Mapping):
        given = {key: item for key, item in call.items() if item is not None and key not in _CALL_NOTES}
    if given.keys() == {"function"}:  # OpenAI's form.
        return _read_call(given["function"])
    parts = {_CALL_KEYS.get(key, key): item for key, item in given.items()}
    has_a_part_twice = len(parts) < len(given)
    if not parts.get("name") or has_a_part_twice:
        raise ProctorError(f"{show(call, 60)} is not a tool call. Write a name, or {{name: ..., args: {{...}}}}.")
    for key in parts.keys() - _CALL_READERS.keys():
        raise unknown("key in a tool call", key, _CALL_READERS)
    return ExpectedCall(**{key: _CALL_READERS[key](item, Notation.DATA) for key, item in parts.items()})


def _read_metadata(value: Any, notation: Notation) -> Any:
    """Ragas writes a list, with an item for each passage."""
    value = parse_json_cell(value)
    return read_mapping({"metadata": value} if isinstance(value, list) else value, notation)


def _read_reference(value: Any, notation: Notation) -> Any:
    """Cases that are given as Python dicts may hold the function itself."""
    return value if callable(value) else read_text(value, notation)


def _read_thresholds(value: Any, notation: Notation) -> dict[str, float]:
    return {name: checked_threshold(name, given) for name, given in read_mapping(value, notation).items()}


def _read_turns(value: Any, notation: Notation) -> tuple[Turn, ...]:
    value = parse_json_cell(value)
    if not isinstance(value, list | tuple):
        raise ProctorError(f'{show(value, 60)} is not a list. Write it like ["Hi", {{"input": "And?", "tools": []}}].')
    return tuple(_read_turn(number, turn) for number, turn in enumerate(value, 1))


def _read_turn(number: int, turn: Any) -> Turn:
    if isinstance(turn, Turn):
        return turn
    if isinstance(turn, Mapping) and "role" in turn:
        raise Unsupported("these are messages with roles. Give the user's as {input: ..., expected: ...}, a turn each.")
    values = {}
    try:
        for key, value in (turn if isinstance(turn, Mapping) else {"input": turn}).items():
            field = FIELDS_BY_NAME.get(normalize_name(key))
            if field is None or field not in TURN_FIELDS:
                raise unknown("key", key, (each.short_name for each in TURN_FIELDS.values()))
            if field in values:
                raise ProctorError(f"{key} is given twice, under two names. Keep one.")
            if value is not None or field in NULLABLE:
                values[field] = READERS[field](value, Notation.DATA)
        if "input_data" not in values:
            raise ProctorError("there is no input. Give it one.")
        return Turn(**values)
    except ProctorError as error:
        raise ProctorError(f"turn {number}: {error}") from None


_READERS_BY_KIND: dict[Kind, Reader] = {
    "value": read_value,
    "values": read_values,
    "options": read_options,
    "text": read_text,
    "texts": read_texts,
    "names": _read_names,
    "sources": _read_sources,
    "tool_calls": _read_tools,
    "route": _read_route,
    "mocks": _read_mocks,
    "mapping": read_mapping,
    "boolean": read_boolean,
    "count": read_count,
    "number": read_number,
    "dollars": read_dollars,
    "approval": read_approval,
    "reference": _read_reference,
    "turns": _read_turns,
    "scorers": _read_scorers,
    "thresholds": _read_thresholds,
}
READERS = {name: _READERS_BY_KIND[field.kind] for name, field in CASE_FIELDS.items()}
READERS["category"] = cached(read_text)  # So that the cases of a category share one string.
READERS["rubric"] = _read_rubric
READERS["metadata"] = _read_metadata
NULLABLE = tuple(name for name, field in CASE_FIELDS.items() if field.kind == "value")
"""The fields in which null is a value. In the others it says nothing."""
