"""Tells whether two runs faced the same fixture and mocks. An easier world would pass for a better agent."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence

from ..model.comparison import Baseline, CaseRecord
from ..model.result import CaseResult
from .pairs import Pair

_VOLATILE = re.compile(
    r"\d{4}-\d\d-\d\d[T \d:.+Z-]*|\d{10,}(\.\d+)?|0x[0-9a-f]{6,}|[0-9a-f][0-9a-f-]{31,}|/tmp/[^\s\"]+"
)
"""What differs from run to run: dates, clock readings, addresses, UUIDs and temporary files."""


class StartDigests:
    """Digests of the states that fixtures began with. The last is kept, since a state may be large."""

    def __init__(self) -> None:
        self._parts: tuple[str, ...] = ()
        self._digest = ""

    def of(self, attempts: Iterable[CaseResult]) -> list[str]:
        """Each different one."""
        states = (result.state for result in attempts)
        return sorted({self._digest_of(state.parts) for state in states if state and state.source == "fixture"})

    def _digest_of(self, parts: tuple[str, ...]) -> str:
        if parts != self._parts:
            text = _VOLATILE.sub("", "".join(parts))
            self._parts, self._digest = parts, hashlib.sha256(text.encode()).hexdigest()[:12]
        return self._digest


def world_difference(base: Baseline, new: Baseline, pairs: Sequence[Pair]) -> str | None:
    """The difference in words, if there is one."""
    if base.grading and new.grading and (difference := set_up_difference(base.grading.world, new.grading.world)):
        return difference
    known = [pair for pair in pairs if pair.base.starts and pair.new.starts]
    if _is_steady([pair.base for pair in known]) and _is_steady([pair.new for pair in known]):
        for pair in known:
            if pair.base.starts != pair.new.starts:
                return f"the fixture starts {pair.id} in another state"
    return None


def set_up_difference(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """Each is a run's `RunInfo.world`."""
    for name in sorted(before.keys() | now.keys()):
        if name not in before or name not in now:
            return f"{name} was {'added' if name in now else 'removed'}"
        if before[name] != now[name]:
            return f"{name} has changed"
    return None


def _is_steady(records: list[CaseRecord]) -> bool:
    """Whether the run shows that its fixture is not random: all cases start alike, or each case's repeats do."""
    if any(len(record.starts) > 1 for record in records):
        return False
    are_alike = len(records) > 1 and all(record.starts == records[0].starts for record in records)
    return are_alike or all(record.attempts > 1 for record in records)
