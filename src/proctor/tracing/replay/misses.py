"""Says how a request differs from the nearest one in a recording."""

import difflib
import os
import re
from collections.abc import Sequence
from typing import Any

from ..._util.values import shorten
from .request_parts import settings_without_matches, without_matches

OPENING = "A model call is not in the recording."
ADD_IT = "Run with --record to add it."
TIMED_OUT_BEFORE = "Timed out in a model call when it was recorded. Run with --record to try it again."
# What dates, times, counters and random ids are made of.
_VARYING = [re.compile(r"[\w-]*\d[\w-]*|\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b")]
_SHOWN = 12
_CONTEXT = 60


def explain(asked: dict[str, Any], recorded: Sequence[dict[str, Any]]) -> str:
    """Each request is its settings, with its `messages` among them."""
    if not recorded:
        return f"{OPENING} It has no call for this case and repeat. {ADD_IT}"
    lines = _lines(asked)
    nearest = min(recorded, key=lambda request: len(set(_lines(request)) ^ set(lines)))
    changes = list(difflib.unified_diff(_lines(nearest), lines, n=0, lineterm=""))[2:]
    if not changes:
        return f"{OPENING} This request was recorded, but fewer times than it is now made. {ADD_IT}"
    remedy = ADD_IT
    if _without_varying(nearest) == _without_varying(asked):
        remedy += " If the difference is new in every run, like a date, give a pattern for it in replay_ignore."
    shown = _shortened([line for line in changes if not line.startswith("@@")][:_SHOWN])
    return "\n".join([f"{OPENING} {remedy} From the nearest recorded request (-) to this one (+):", *shown])


def _without_varying(request: dict[str, Any]) -> object:
    settings = settings_without_matches({**request, "messages": None}, _VARYING)
    return settings, without_matches(request["messages"], _VARYING)


def _shortened(changes: list[str]) -> list[str]:
    """Of a long line and the one that replaces it, the part where they begin to differ."""
    for index in range(len(changes) - 1):
        old, new = changes[index : index + 2]
        skipped = len(os.path.commonprefix([old[1:], new[1:]])) - _CONTEXT  # noqa: RUF071
        path = old[1:].partition(": ")[0]
        if old[0] + new[0] == "-+" and skipped > len(path) + _CONTEXT:
            changes[index : index + 2] = (f"{line[0]}{path}: …{line[skipped:]}" for line in (old, new))
    return [shorten(line, 300) for line in changes]


def _lines(value: object, path: str = "") -> list[str]:
    """One line per value, with its path, and one per line of a text, so that a difference explains itself."""
    if isinstance(value, dict):
        return [line for key, item in sorted(value.items()) for line in _lines(item, f"{path}.{key}")]
    if isinstance(value, list):
        return [line for index, item in enumerate(value) for line in _lines(item, f"{path}[{index}]")]
    return [f"{path[1:]}: {part!r}" for part in (value.split("\n") if isinstance(value, str) else [value])]
