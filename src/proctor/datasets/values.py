"""How a file writes a value of any field: as text in a cell, as JSON in a cell, or as data."""

import enum
import json
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from .._util.errors import ProctorError
from .._util.values import show

MAX_NESTING = 64
TOO_DEEP = f"values are nested more than {MAX_NESTING} levels deep. Flatten them."
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')(?=(?P<gap>\s*)["']|)""")
"""A Python string, and the gap between it and a string that follows with no comma."""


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


def copy_data(value: Any, depth: int = 0) -> Any:
    """A copy that shares no list or mapping with any other case."""
    if type(value) is str:
        return value
    if isinstance(value, dict | list):
        if depth >= MAX_NESTING:
            raise ProctorError(TOO_DEEP)
        if isinstance(value, list):
            return [copy_data(item, depth + 1) for item in value]
        return {key: copy_data(item, depth + 1) for key, item in value.items()}
    if type(value) is Unquoted:
        value = value.value
    if type(value) is float and not math.isfinite(value):  # often pandas' mark for a missing value
        raise ProctorError(f"{value} is not a JSON value. Leave the key out, or write null.")
    return value


def read_value(value: Any, notation: Notation) -> Any:
    """Text stays the characters that were typed, even if it looks like a number."""
    return str(value) if isinstance(value, str) else copy_data(value)


def read_wrapper(value: Any, notation: Notation) -> Any:
    """LangSmith's `inputs` or `outputs`: an object, which is null or empty when there is none."""
    if notation is not Notation.DATA and re.match(r"\s*\{\s*[\"'}]", value):
        value = parse_literal(value)
    return UNSET if value is None or value == {} else read_value(value, notation)


def read_unwrapped(value: Any, notation: Notation) -> Any:
    """Like `read_wrapper`, but an object with one key stands for that key's value."""
    wrapper = read_wrapper(value, notation)
    if not _has_one_key(wrapper):
        return wrapper
    # The copy has lost the spelling of an unquoted YAML scalar.
    [inner] = (value if isinstance(value, dict) else wrapper).values()
    return read_value(inner, notation)


def wrapper_key(value: Any, notation: Notation) -> str | None:
    """The key that `read_unwrapped` takes off."""
    wrapper = read_wrapper(value, notation)
    return str(next(iter(wrapper))) if _has_one_key(wrapper) else None


def _has_one_key(wrapper: object) -> bool:
    """`messages` does not count, since a graph needs its input under that key."""
    return isinstance(wrapper, dict) and len(wrapper) == 1 and "messages" not in wrapper


def cached(read: Reader) -> Reader:
    """For fields whose texts recur down a column: each is read once, and the cases share the result."""
    remembered = lru_cache(maxsize=256)(read)

    def read_once(value: Any, notation: Notation) -> Any:
        shareable = type(value) is str and len(value) < 200 and "{" not in value  # a mapping could be changed
        return remembered(value, notation) if shareable else read(value, notation)

    return read_once


def as_string(value: Any) -> str:
    """A number or a boolean is spelled as in JSON."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | float):
        return json.dumps(copy_data(value))
    raise ProctorError(f"{show(value, 60)} is not text.")


def parse_literal(text: str) -> Any:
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


def parse_json_cell(value: Any) -> Any:
    """The list or mapping that a text spells, if it begins like one. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        return parse_literal(value)
    return value


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def read_mapping(value: Any, notation: Notation) -> Any:
    value = parse_json_cell(value)
    if not isinstance(value, dict):
        raise ProctorError(f'{show(value, 60)} is not a mapping. Write it like {{"key": 1}}, or rename the column.')
    return copy_data(value)
