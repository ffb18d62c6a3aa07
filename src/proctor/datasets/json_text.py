"""JSON text -> values. A key given twice is refused, since the parser would keep only the last."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from .._util.errors import ProctorError
from .._util.values import show
from .files import open_unicode
from .rows import CaseList
from .values import TOO_DEEP

_SPACE = re.compile(r"\s*")


def parse_json(path: Path) -> list[Any]:
    """Every value in the file: one, unless it is JSON Lines under another suffix."""
    with open_unicode(path) as file:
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


def holds_an_array(path: Path) -> bool:
    with open_unicode(path) as file:
        return file.read(100).lstrip().startswith("[")


def add_json_lines(path: Path, cases: CaseList) -> None:
    with open_unicode(path) as lines:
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
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ProctorError(f"the key {key!r} is given twice in {show(mapping, 80)}. Keep one.")
    return mapping


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        nearby = " ".join(error.doc[max(0, error.pos - 12) : error.pos + 12].split())
        return (
            f"not valid JSON at column {error.colno}, near {show(nearby)}: {error.msg.removesuffix(' at')}. "
            "JSON has double quotes, no comments and no comma after the last item."
        )
    if isinstance(error, ProctorError):
        return str(error)
    return TOO_DEEP if isinstance(error, RecursionError) else "a number has too many digits. Put it in quotes."


_decode = json.JSONDecoder(object_pairs_hook=_object).raw_decode
