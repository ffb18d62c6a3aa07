"""JSON text -> values. A key given twice is refused, since the parser would keep only the last."""

import json
import re
from pathlib import Path
from typing import Any

from ..model.errors import ProctorError
from .fields import TOO_DEEP
from .files import open_text
from .rows import CaseList

_SPACE = re.compile(r"\s*")


def parse_json(path: Path) -> list[Any]:
    """Every value in the file: one, unless it is JSON Lines under another suffix."""
    with open_text(path) as file:
        text = file.read()
    values, position = [], 0
    try:
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            value, position = _decode(text, space.end())
            values.append(value)
    except (ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise ProctorError(f"{path}{line}: {_reason(error)}") from None
    return values


def add_json_lines(path: Path, cases: CaseList) -> None:
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            if text := line.strip():
                try:
                    row, end = _decode(text)
                    if end < len(text):
                        raise json.JSONDecodeError("Expecting one case on each line", text, end)
                except (ValueError, RecursionError) as error:
                    cases.refuse(number, _reason(error))
                else:
                    cases.add(number, row)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        key = next(key for (key, _), kept in zip(pairs, [*mapping, None], strict=False) if key != kept)
        raise ProctorError(f"the key {key!r} is given twice in one object. Keep one.")
    return mapping


def _constant(name: str) -> None:
    raise ProctorError(f"{name} is not a JSON value. Leave the key out, or write null.")


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}."
    if isinstance(error, ProctorError):
        return str(error)
    return TOO_DEEP if isinstance(error, RecursionError) else "a number has too many digits. Put it in quotes."


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_constant).raw_decode
