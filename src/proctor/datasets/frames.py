"""Rows from a data frame, or dicts that were made from one, without what the frame did to their values."""

import datetime
import math
from collections.abc import Mapping
from typing import Any

from .._util.errors import ProctorError
from .names import field_named

_ORDINARY = frozenset((str, int, bool, list, dict, type(None)))


def is_frame(source: object) -> bool:
    return hasattr(source, "columns") and (hasattr(source, "to_dict") or hasattr(source, "to_dicts"))


def rows_of_frame(frame: Any) -> list[dict[Any, Any]]:
    """Of pandas or Polars. As in a file, an empty cell says nothing."""
    names = list(frame.columns)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ProctorError(f"The data frame has two columns called {twice!r}. Rename one of them.")
    if hasattr(frame, "to_dicts"):
        rows = frame.to_dicts()
    else:
        index = [name for name in frame.index.names if name is not None and name not in names]
        rows = (frame.reset_index(index) if index else frame).to_dict("records")
    return [
        {name: math.nan if value is None or _is_missing(value) else _unpacked(value) for name, value in row.items()}
        for row in rows
    ]


def without_frame_values(rows: list[Any]) -> list[Any]:
    """NaN is left out, and NumPy's scalars become Python's. Whole numbers that a gap made floats are whole again."""
    odd = {
        position: {name: _as_python(value) for name, value in row.items()}
        for position, row in enumerate(rows)
        if isinstance(row, Mapping) and not _ORDINARY.issuperset(map(type, row.values()))
    }
    whole, fractional = set(), set()
    for row in odd.values():
        for name, value in row.items():
            if type(value) is float and (math.isnan(value) or field_named(name) == "case_id"):
                whole.add(name)
            if type(value) is float and not (math.isnan(value) or value.is_integer()):
                fractional.add(name)
    whole -= fractional
    for position, row in odd.items():
        kept = {name: value for name, value in row.items() if not _is_missing(value)}
        odd[position] = kept | {name: int(kept[name]) for name in whole if type(kept.get(name)) is float}
    return [odd.get(position, row) for position, row in enumerate(rows)]


def _unpacked(value: Any) -> Any:
    """Arrays become lists and times text. NaN inside a value stays, and is refused as it is in a file."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _unpacked(item) for key, item in value.items()}
    return list(map(_unpacked, value)) if isinstance(value, list) else value


def _is_missing(value: object) -> bool:
    return (isinstance(value, float) and math.isnan(value)) or type(value).__name__ in ("NAType", "NaTType")


def _as_python(value: Any) -> Any:
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return value.item()
    return math.nan if _is_missing(value) else value
