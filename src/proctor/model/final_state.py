"""The state that an attempt left behind, kept as what it began with and what changed."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from .._util import secrets
from .._util.differences import show_both
from .._util.values import scrub, show, to_json

StatePath = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

_PART_SIZE = 8192
_MAX_SHIFT = 16 * _PART_SIZE
_SIMPLE_KEY = re.compile(r"[\w-]{1,60}")


class StateChange(Struct, omit_defaults=True, frozen=True):
    """What was added has no `before`, and what was removed has no `after`.

    A position in a list counts with the earlier changes already made.
    """

    path: StatePath
    before: Any = UNSET
    after: Any = UNSET

    def describe(self, limit: int = 80) -> str:
        place = path_text(self.path)
        if self.before is UNSET:
            return f"{place}: added {show(self.after, limit)}"
        if self.after is UNSET:
            return f"{place}: removed {show(self.before, limit)}"
        before, after = show_both(self.before, self.after, limit)
        return f"{place}: {before} -> {after}"


class FinalState(Struct, omit_defaults=True, frozen=True):
    source: Literal["fixture", "graph", "trace"]
    """A graph's state that no scorer asked for is not copied, since the trace has it."""
    parts: tuple[str, ...] = ()
    """The JSON of a fixture's first state, or of a graph's last. Attempts share the parts that they have in common."""
    changes: tuple[StateChange, ...] = ()

    def __post_init__(self) -> None:
        if len(self.parts) > 1:  # Each result that another process sends would otherwise hold its own copy.
            msgspec.structs.force_setattr(self, "parts", tuple(map(sys.intern, self.parts)))

    def __repr__(self) -> str:
        return f"<state of the {self.source}, with {len(self.changes)} changes>"

    def final(self) -> Any:
        """A new copy each time, as plain data."""
        changes = msgspec.json.decode(msgspec.json.encode(self.changes), type=list[StateChange])
        return _apply(msgspec.json.decode("".join(self.parts)), changes)

    def masked(self) -> "FinalState":
        """Masked as a whole, since a secret may lie across two parts."""
        text = "".join(self.parts).encode()
        if not secrets.found_in(text):
            return self
        clean = to_json(scrub(msgspec.json.decode(text))).decode()
        return replace(self, parts=split(clean, self.parts))


IN_TRACE = FinalState("trace")


def path_text(path: StatePath) -> str:
    """Like `orders.881.items[0]`."""
    text = ""
    for step in path:
        if isinstance(step, str) and _SIMPLE_KEY.fullmatch(step):
            text += f".{step}"
        else:
            text += f"[{show(step, 60)}]"
    return text.removeprefix(".") or "the state"


def split(text: str, known: Sequence[str] = ()) -> tuple[str, ...]:
    """`text` in parts, using the `known` parts of a similar text wherever they recur."""
    parts: list[str] = []
    position = 0
    for part in known:
        found = text.find(part, position, position + len(part) + _MAX_SHIFT)
        if found >= 0 and len(part) == _PART_SIZE:  # A short one may be found by chance.
            parts += _even_parts(text[position:found])
            parts.append(part)
            position = found + len(part)
    return (*parts, *_even_parts(text[position:]))


def _even_parts(text: str) -> list[str]:
    return [text[start : start + _PART_SIZE] for start in range(0, len(text), _PART_SIZE)]


def _apply(state: Any, changes: Iterable[StateChange]) -> Any:
    top = [state]
    for change in changes:
        *steps, last = 0, *change.path
        holder: Any = top
        for step in steps:
            holder = holder[step]
        if change.after is UNSET:
            if isinstance(last, int) or last in holder:  # Two keys may have become one when they were masked.
                del holder[last]
        elif change.before is UNSET and isinstance(last, int):
            holder.insert(last, change.after)
        else:
            holder[last] = change.after
    return top[0]
