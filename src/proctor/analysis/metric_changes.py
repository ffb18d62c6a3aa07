"""The change in a figure of a whole run, with an interval from a jackknife over groups of cases.

Both runs leave out the same cases, so the comparison is paired, and a case's repeats stay together. A baseline needs
only a few numbers for it, whatever the function. For accuracy on up to 20 cases it is the usual paired test.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence

from ..model.comparison import Baseline, Change
from . import stats
from .classification import Confusion
from .pairs import Pair, Pairing

GROUPS = 20
_MOST_LABELS = 10
"""With more, only the overall figures are compared."""


def groups_of(case_ids: Iterable[str]) -> dict[str, int]:
    """By id, the group of each case: as if at random, of equal sizes, and the same for the same ids in any order."""
    shuffled = sorted(set(case_ids), key=lambda case_id: hashlib.sha256(case_id.encode()).digest())
    return {case_id: position % GROUPS for position, case_id in enumerate(shuffled)}


def metric_changes(base: Baseline, new: Baseline, pairing: Pairing) -> dict[str, Change]:
    changes = _classification_changes([pair for pair in pairing.pairs if pair.base.labels and pair.new.labels])
    # The user's own functions were given whole runs, and figures of different cases cannot be set side by side.
    if pairing.paired == pairing.total == len(base.cases):
        for name, now in new.metrics.items():
            before = base.metrics.get(name)
            if before and before.value is not None and now.value is not None:
                changes[name] = _change(before.value, now.value, before.left_out, now.left_out, pairing.paired)
    return {f"metric:{name}": change for name, change in changes.items()}


def _classification_changes(pairs: Sequence[Pair]) -> dict[str, Change]:
    if not pairs:
        return {}
    group_of = groups_of(pair.id for pair in pairs)
    groups: list[list[Pair]] = [[] for _ in range(min(GROUPS, len(pairs)))]
    for pair in pairs:
        groups[group_of[pair.id]].append(pair)
    base, new = _confusions(pairs)
    labels = [label for label in new.labels if label in base.labels] if len(new.labels) <= _MOST_LABELS else []
    parts = [_confusions(group) for group in [[], *groups]]
    before, *befores = (base.without(part, labels) for part, _ in parts)
    now, *nows = (new.without(part, labels) for _, part in parts)
    return {
        name: _change(before[name], value, [each[name] for each in befores], [each[name] for each in nows], len(pairs))
        for name, value in now.items()
    }


def _confusions(pairs: Sequence[Pair]) -> tuple[Confusion, Confusion]:
    base = Confusion(attempt for pair in pairs for attempt in pair.base.labels)
    return base, Confusion(attempt for pair in pairs for attempt in pair.new.labels)


def _change(base: float, new: float, base_left_out: list[float], new_left_out: list[float], cases: int) -> Change:
    count = len(new_left_out)
    if count < 2 or len(base_left_out) != count:
        return Change(base, new, None, 1.0, cases)
    differences = [now - before for before, now in zip(base_left_out, new_left_out, strict=True)]
    mean = math.fsum(differences) / count
    # Tukey's pseudo-values, centred on the change that was seen: each is what one group contributes to it.
    shares = [round(new - base + (count - 1) * (mean - each), 12) for each in differences]
    return Change(base, new, stats.mean_interval(shares), stats.sign_flip_p(shares), cases)
