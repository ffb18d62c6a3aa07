"""Drops variants as cases come in, by a test that may be looked at after every case.

Against each variant there is a bettor, who stakes on the best of the others so far. If no other is truly better, the
bets are at best fair, and by Ville's inequality the wealth ever reaches `1 / ALPHA` with a chance of at most ALPHA.
That bar is multiplied by the number of variants left, as in Holm's method, so ALPHA holds for all of them together.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from ..model.ranking import Defeat
from ..model.result import CaseResult

ALPHA = 0.05
_STAKES = (0.15, 0.3, 0.45, 0.7)
"""Each has an equal share of the wealth. A small stake wins most on a small lead, and a large one on a large lead."""


def verdict_of(result: CaseResult) -> bool | None:
    """Whether it passed. None if it says nothing about the agent, as after a provider's outage."""
    if result.status == "scorer_error":
        has_failed = any(score.passed is False and score.value is not None for score in result.scores.values())
        return False if has_failed else None
    return None if result.is_blameless else result.passed


def lead(one: bool | None, other: bool | None) -> int:
    """1, 0 or -1: how far `one` is ahead at least. With no verdict, `one` is taken to fail and `other` to pass."""
    return bool(one) - (other is not False)


def case_order(count: int) -> list[int]:
    """The positions of the cases in a random order, which is always the same."""
    draw = random.Random(0).random
    return sorted(range(count), key=lambda _: draw())


class Race:
    """It depends on the results and their order alone, so concurrency, a resume or a replay cannot change it."""

    def __init__(self, names: Iterable[str]) -> None:
        self.running = list(names)
        self.dropped: dict[str, Defeat] = {}
        self.cases = 0
        self._passes = dict.fromkeys(self.running, 0.0)
        self._wealth = {name: [1.0] * len(_STAKES) for name in self.running}

    def advance(self, order: list[str], verdicts: Mapping[str, Mapping[str, Sequence[bool | None]]]) -> None:
        """Go on through the case ids in `order`, as far as every running variant has its attempts in `verdicts`."""
        while len(self.running) > 1 and self.cases < len(order):
            case_id = order[self.cases]
            if not all(case_id in verdicts[name] for name in self.running):
                return
            self._add({name: verdicts[name][case_id] for name in self.running})

    def _add(self, verdicts: Mapping[str, Sequence[bool | None]]) -> None:
        for name, attempts in verdicts.items():
            gain = fmean(list(map(lead, verdicts[self._rival(name)], attempts)))
            self._wealth[name] = [
                wealth * (1 + stake * gain) for wealth, stake in zip(self._wealth[name], _STAKES, strict=True)
            ]
        for name, attempts in verdicts.items():
            self._passes[name] += attempts.count(True) / len(attempts)
        self.cases += 1
        for name in sorted(self.running, key=lambda name: -fmean(self._wealth[name])):
            if fmean(self._wealth[name]) < len(self.running) / ALPHA or len(self.running) == 1:
                break
            rival = self._rival(name)
            if self._passes[rival] > self._passes[name]:
                self.running.remove(name)
                own, other = (self._passes[each] / self.cases for each in (name, rival))
                self.dropped[name] = Defeat(rival, self.cases, own, other)

    def _rival(self, name: str) -> str:
        return max((other for other in self.running if other != name), key=self._passes.__getitem__)
