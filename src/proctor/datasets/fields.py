"""What each field of a case may look like in a file, and the value that it stands for."""

import enum
import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from .._util.errors import ProctorError, unknown
from .._util.numbers import plain_digits
from .._util.values import show
from ..model.case import CASE_FIELDS, TURN_FIELDS, Expectations, ExpectedCall, Turn
from ..model.case_fields import Kind
from ..model.choices import LETTERS
from ..model.mocks import checked_mocks

MAX_NESTING = 64
TOO_DEEP = f"values are nested more than {MAX_NESTING} levels deep. Flatten them."
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')(?=(?P<gap>\s*)["']|)""")
"""A Python string, and the gap between it and a string that follows with no comma."""
_QUOTED_LIST = re.compile(r"""\s*(\[\s*["'“„‘«\]]|\(["'].*["'],( ["'].*["'])?\)\s*$)""")
"""With curly quotes it is refused as JSON, and not taken for one long text."""


class Notation(enum.IntEnum):
    """How a source writes its values. In a table every cell is text, and a blank cell says nothing."""

    DATA = enum.auto()
    CELLS = enum.auto()
    DECIMAL_COMMA_CELLS = enum.auto()


class Unsupported(ProctorError):
    """A value that has a meaning which cannot be honoured. It is reported once, however many rows have it."""


class Unquoted(str):
    """A YAML scalar such as `1.10` or `no`: these characters where text is wanted, and `value` inside data."""

    value: Any


# A reader returns UNSET to leave its field out, and raises ProctorError for a value that makes no sense.
Reader = Callable[[Any, Notation], Any]


def data(value: Any, depth: int = 0) -> Any:
    """A copy that shares no list or mapping with any other case."""
    if type(value) is str:
        return value
    if isinstance(value, dict | list):
        if depth >= MAX_NESTING:
            raise ProctorError(TOO_DEEP)
        if isinstance(value, list):
            return [data(item, depth + 1) for item in value]
        return {key: data(item, depth + 1) for key, item in value.items()}
    if type(value) is Unquoted:
        value = value.value
    if type(value) is float and not math.isfinite(value):  # often pandas' mark for a missing value
        raise ProctorError(f"{value} is not a JSON value. Leave the key out, or write null.")
    return value


def as_typed(value: Any, notation: Notation) -> Any:
    return str(value) if isinstance(value, str) else data(value)


def exported(value: Any, notation: Notation) -> Any:
    """LangSmith's `inputs` or `outputs`: an object, which is null or empty when there is none."""
    if notation is not Notation.DATA and re.match(r"\s*\{\s*[\"'}]", value):
        value = _literal(value)
    return UNSET if value is None or value == {} else as_typed(value, notation)


def unwrapped(value: Any, notation: Notation) -> Any:
    """The same, but an object with one key stands for its value. A graph needs `messages` as it is."""
    whole = exported(value, notation)
    if isinstance(whole, dict) and len(whole) == 1 and "messages" not in whole:
        return as_typed(next(iter((value if isinstance(value, dict) else whole).values())), notation)
    return whole


def only_key(value: Any, notation: Notation) -> str | None:
    """The key that `unwrapped` takes off."""
    whole = exported(value, notation)
    if isinstance(whole, dict) and len(whole) == 1 and "messages" not in whole:
        return str(next(iter(whole)))
    return None


def _cached(read: Reader) -> Reader:
    """For fields whose texts recur down a column: each is read once, and the cases share the result."""
    remembered = lru_cache(maxsize=256)(read)

    def read_once(value: Any, notation: Notation) -> Any:
        shareable = type(value) is str and len(value) < 200 and "{" not in value  # a mapping could be changed
        return remembered(value, notation) if shareable else read(value, notation)

    return read_once


def _text(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | float):
        return json.dumps(data(value))
    raise ProctorError(f"{show(value, 60)} is not text.")


def _label(value: Any, notation: Notation) -> Any:
    if notation is Notation.DATA:
        return _text(value) or UNSET
    return value.strip()


def _literal(text: str) -> Any:
    """A list or mapping in a cell: JSON, or the Python spelling that pandas writes."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        problem = ProctorError(f"{show(text, 60)} is not valid JSON ({error}). Correct it.")
    import ast

    try:
        source = _QUOTED.sub(_with_missing_comma, text.strip())
        return json.loads(json.dumps(ast.literal_eval(source)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise problem from None


def _with_missing_comma(quoted: re.Match[str]) -> str:
    """NumPy prints a list as `['a' 'b']`, which Python would join into one text."""
    if quoted["gap"] == "":
        raise ValueError("two texts touch, so they may be one text or two")
    return f"{quoted[0]}," if quoted["gap"] else quoted[0]


def parsed(value: Any) -> Any:
    return _literal(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


@_cached
def _texts(value: Any, notation: Notation) -> tuple[str, ...]:
    # Commas and brackets occur in prose, so only a list of quoted texts is taken for a list.
    if notation is not Notation.DATA and _QUOTED_LIST.match(value):
        value = _literal(value)
    return tuple(map(_text, _listed(value)))


def _sources(value: Any, notation: Notation) -> tuple[str, ...]:
    """Ids or sources: a list, or a cell with commas between them. Other tools keep passages under the same names."""
    value = parsed(value)
    if isinstance(value, str) and notation is not Notation.DATA:
        value = [name.strip() for name in re.split(r"[,;|\n]", _source(value, is_one=False)) if name.strip()]
    return tuple(map(_source, _listed(value)))


def _source(value: Any, is_one: bool = True) -> str:
    if isinstance(value, dict):
        value = next((value[key] for key in ("id", "doc_id", "source", "doc_uri") if key in value), value)
    name = "" if isinstance(value, dict | list | bool | None) else _text(value).strip()
    words = len(name.split())
    if not name or (is_one and words > 15) or (words > 3 and name.endswith((".", "!", "。"))):
        raise ProctorError(
            f"{show(value, 60)} is not the id or the source of a document. "
            "To keep passages with a case, call their column 'metadata.passages'."
        )
    return name


def _values(value: Any, notation: Notation) -> tuple[Any, ...]:
    if notation is not Notation.DATA and re.match(r"\s*\[.*\]\s*$", value, re.DOTALL):
        value = _literal(value)
    if value == []:
        raise ProctorError("the list is empty, so no answer could be right. Add one, or leave it out.")
    return tuple(as_typed(item, notation) for item in _listed(value))


def _options(value: Any, notation: Notation) -> tuple[str, ...]:
    """A list, a mapping from the letters, ARC's `text` and `label`, or a cell with commas, as Inspect has it."""
    value = parsed(value)
    if isinstance(value, str) and notation is not Notation.DATA:
        separator = next((mark for mark in "\n|;" if mark in value.strip()), ",")
        value = [option.strip() for option in value.strip().split(separator)]
    if isinstance(value, dict) and value.keys() == {"text", "label"}:
        value = value["text"]
    elif isinstance(value, dict) and "".join(map(str, value)).upper() == LETTERS[: len(value)]:
        value = list(value.values())
    if not isinstance(value, list | tuple):
        raise ProctorError(f'{show(value, 60)} is not a list of options. Write it like ["Oak", "Pear"].')
    options = tuple(map(_text, value))
    lettered = [
        re.match(rf"\(?{letter}[.)]\s*", option, re.I) for letter, option in zip(LETTERS, options, strict=False)
    ]
    if len(options) <= len(LETTERS) and all(lettered):  # They are lettered again when they are put to the agent.
        return tuple(match.string[match.end() :] for match in lettered if match)
    return options


def _rubric(value: Any, notation: Notation) -> Any:
    """A list of criteria is one rubric, a line each."""
    criteria = [text.strip() for text in _texts(value, notation)]
    return "\n".join(f"- {text}" for text in criteria) if len(criteria) > 1 else "".join(criteria) or UNSET


def _entries(value: Any) -> list[Any]:
    """A list, the same as JSON, or names with commas between them."""
    value = parsed(value)
    if not isinstance(value, str):
        return _listed(value)
    if value.strip().lower() in ("none", "no tools"):
        return []
    names = [name.strip() for name in re.split(r"[,;\n]", value) if name.strip()]
    if not names or not all(re.fullmatch(r"\w[\w.:-]*", name) for name in names):
        raise ProctorError(
            f"{show(value, 60)} is not a list of names. Write names with commas between them, a JSON list, "
            "or none for an empty list. Leave it out to check nothing."
        )
    return names


@_cached
def _names(value: Any, notation: Notation) -> tuple[str, ...]:
    return tuple(map(_text, _entries(value)))


@_cached
def _route(value: Any, notation: Notation) -> tuple[str, ...]:
    """A node's name may hold spaces and slashes, and a route is often written with arrows."""
    value = parsed(value)
    if isinstance(value, str):
        value = [name.strip() for name in re.split(r"[,;\n→⇒]|[-=]{0,2}>", value) if name.strip()]
    return tuple(map(_text, _listed(value)))


def _mocks(value: Any, notation: Notation) -> Any:
    mocks = mapping(value, notation)
    for mock in mocks.values():
        if isinstance(mock, dict) and isinstance(mock.get("times"), str | float):
            mock["times"] = _count(mock["times"], notation)
    return checked_mocks(mocks)


def _scorers(value: Any, notation: Notation) -> tuple[Any, ...]:
    return tuple(data(_entries(value)))


@_cached
def _tools(value: Any, notation: Notation) -> tuple[ExpectedCall, ...] | None:
    return Expectations(tools=tuple(map(_call, _entries(value)))).tools


_CALL_KEYS = {
    **dict.fromkeys(("tool", "tool_name"), "name"),
    **dict.fromkeys(("arguments", "tool_input", "inputParameters", "input_parameters", "parameters", "input"), "args"),
}
_CALL_NOTES = ("id", "type", "description", "reasoning")
"""What other tools keep with a call, and do not compare."""


def _call(call: Any) -> ExpectedCall:
    if isinstance(call, ExpectedCall):
        return call
    if isinstance(call, str):
        call = {"name": call}
    if isinstance(call, Mapping):
        given = {key: item for key, item in call.items() if item is not None and key not in _CALL_NOTES}
        if given.keys() == {"function"}:  # OpenAI's form.
            return _call(given["function"])
        parts = {_CALL_KEYS.get(key, key): item for key, item in given.items()}
        if parts.get("name") and len(parts) == len(given):
            for key in parts.keys() - set(ExpectedCall.__struct_fields__):
                raise unknown("key in a tool call", key, ExpectedCall.__struct_fields__)
            args = None if parts.get("args") is None else mapping(parts["args"], Notation.DATA)
            succeeded = _boolean(parts["succeeded"], Notation.DATA) if "succeeded" in parts else None
            agent = _text(parts["agent"]) if "agent" in parts else None
            index = parts.get("index")
            if isinstance(index, str | float):
                index = _count(index, Notation.DATA)
            return ExpectedCall(_text(parts["name"]), args, index, succeeded, agent)
    raise ProctorError(f"{show(call, 60)} is not a tool call. Write a name, or {{name: ..., args: {{...}}}}.")


def mapping(value: Any, notation: Notation) -> Any:
    value = parsed(value)
    if not isinstance(value, dict):
        raise ProctorError(f'{show(value, 60)} is not a mapping. Write it like {{"key": 1}}, or rename the column.')
    return data(value)


def _metadata(value: Any, notation: Notation) -> Any:
    """Ragas writes a list, with an item for each passage."""
    value = parsed(value)
    return mapping({"metadata": value} if isinstance(value, list) else value, notation)


def _reference(value: Any, notation: Notation) -> Any:
    """A list of dicts may hold the object itself."""
    return value if callable(value) else _label(value, notation)


def _thresholds(value: Any, notation: Notation) -> dict[str, float]:
    return {name: threshold(name, given) for name, given in mapping(value, notation).items()}


def threshold(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ProctorError(f"the threshold of {name} must be a number from 0 to 1, not {show(value, 60)}.")
    return float(value)


_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}


@_cached
def _boolean(value: Any, notation: Notation) -> bool:
    answer = _BOOLEANS.get(_text(value).strip().lower())
    if answer is None:
        raise ProctorError(f"{show(value, 60)} is neither true nor false. Write one of those, or yes or no.")
    return answer


def _approval(value: Any, notation: Notation) -> Any:
    if notation is Notation.DATA and type(value) is not Unquoted:
        return data(value)
    return _BOOLEANS.get(value.strip().lower(), data(parsed(value)))


def _number(value: Any, notation: Notation, whole: bool = False) -> Any:
    if type(value) is Unquoted:
        value = value.value
    if isinstance(value, str) and value.isdecimal():
        value = float(value)
    elif isinstance(value, str):
        value = _spelled_number(value, "," if notation is Notation.DECIMAL_COMMA_CELLS else ".", whole)
    if type(value) not in (int, float) or not 0 <= value < 1e18 or (whole and value % 1):
        raise ProctorError(f"{show(value, 60)} is not a {'whole ' * whole}number of 0 or more. Write digits, no unit.")
    return int(value) if whole else float(value)


@_cached
def _count(value: Any, notation: Notation) -> Any:
    return _number(value, notation, whole=True)


@_cached
def _dollars(value: Any, notation: Notation) -> Any:
    return _number((value.strip("$ ") or value) if type(value) is str else value, notation)


def _spelled_number(text: str, decimal_mark: str, whole: bool) -> float | str:
    """The number that `text` spells in any country's way, or the text if it spells none."""
    text = unicodedata.normalize("NFKC", text).strip()
    try:
        readings = {mark: float(plain_digits(text, mark) or text) for mark in ".,"}
    except ValueError:
        return text
    fraction, thousands = sorted(readings.values())
    # `1,500` has two readings. The file's own is taken only if it is also the likely one for this field.
    likely = thousands if whole else fraction
    if fraction < thousands and readings[decimal_mark] != likely:
        raise ProctorError(f"{text!r} could be {thousands:g} or {fraction:g}. Write it without a thousands mark.")
    return readings[decimal_mark]


def _turns(value: Any, notation: Notation) -> tuple[Turn, ...]:
    value = parsed(value)
    if not isinstance(value, list | tuple):
        raise ProctorError(f'{show(value, 60)} is not a list. Write it like ["Hi", {{"input": "And?", "tools": []}}].')
    return tuple(_turn(number, turn) for number, turn in enumerate(value, 1))


def _turn(number: int, turn: Any) -> Turn:
    if isinstance(turn, Turn):
        return turn
    if isinstance(turn, Mapping) and "role" in turn:
        raise Unsupported("these are messages with roles. Give the user's as {input: ..., expected: ...}, a turn each.")
    values = {}
    try:
        for key, value in (turn if isinstance(turn, Mapping) else {"input": turn}).items():
            field = FIELD_NAMED.get(squeezed(key))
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


def squeezed(name: object) -> str:
    """A name without its letter case, spaces and punctuation: `Max steps`, `maxSteps` and `max_steps` are one."""
    return "".join(filter(str.isalnum, str(name))).casefold()


_READERS_BY_KIND: dict[Kind, Reader] = {
    "value": as_typed,
    "values": _values,
    "options": _options,
    "text": _label,
    "texts": _texts,
    "names": _names,
    "sources": _sources,
    "tool_calls": _tools,
    "route": _route,
    "mocks": _mocks,
    "mapping": mapping,
    "boolean": _boolean,
    "count": _count,
    "number": _cached(_number),
    "dollars": _dollars,
    "approval": _approval,
    "reference": _reference,
    "turns": _turns,
    "scorers": _scorers,
    "thresholds": _thresholds,
}
READERS = {name: _READERS_BY_KIND[field.kind] for name, field in CASE_FIELDS.items()}
READERS["category"] = _cached(_label)  # So that the cases of a category share one string.
READERS["rubric"] = _rubric
READERS["metadata"] = _metadata
SHORT_NAMES = {name: field.short_name for name, field in CASE_FIELDS.items()}
FIELD_NAMED = {squeezed(spelling): name for name in CASE_FIELDS for spelling in (name, SHORT_NAMES[name])}
NULLABLE = tuple(name for name, field in CASE_FIELDS.items() if field.kind == "value")
"""The fields in which null is a value. In the others it says nothing."""
