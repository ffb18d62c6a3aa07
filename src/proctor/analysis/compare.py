"""Compares two runs: the verdict, the cases that moved, and the change in each metric."""

import math
from collections.abc import Sequence

from ..model.comparison import METHOD, Baseline, CaseRecord, Change, Comparison
from ..model.result import CaseResult
from . import chance, findings, released_method, stats
from .findings import Findings
from .metric_changes import metric_changes
from .pairs import Pair, pair_cases


class PairedRuns:
    """Two runs, to be judged again as confirmation attempts come in."""

    def __init__(self, base: Baseline, new: Baseline, method: int = METHOD) -> None:
        self._base = base
        self._new = new
        self._method = method
        self._pairs = pair_cases(base, new)
        rate = self._change("pass_rate", self._pairs)
        assert rate
        self._rate = rate

    def suspects(self, confirmations: Sequence[CaseResult]) -> list[str]:
        """Ids of the cases whose next attempt could change the verdict."""
        if self._method < METHOD:
            return released_method.find(self._pairs, confirmations, self._rate).suspects
        return findings.weigh(self._base, self._pairs, confirmations, self._rate, remedy="").suspects

    def compare(self, confirmations: Sequence[CaseResult], remedy: str) -> Comparison:
        """`remedy` tells the user how to get the attempts that would settle a doubt."""
        pairs = self._pairs
        found = self._find(confirmations, remedy)
        changes = self._changes(pairs)
        before = {record.id: record.digest for record in self._base.cases}
        after = {record.id: record.digest for record in self._new.cases}
        recovered = {result.case_id for result in confirmations if result.passed}
        broke = dict.fromkeys(flip.case_id for flip in found.flips)
        flaky = [new.id for base, new in pairs if _is_mixed(base) or _is_mixed(new) or new.id in recovered]
        return Comparison(
            found.verdict,
            found.explanation,
            changes | metric_changes(self._base, self._new, pairs),
            self._changes_by_category(changes),
            broke=list(broke),
            flips=found.flips,
            fixed=[new.id for base, new in pairs if not base.passes and new.passes == new.attempts],
            flaky=[case_id for case_id in flaky if case_id not in broke],
            added=[case_id for case_id in after if case_id not in before],
            removed=[case_id for case_id in before if case_id not in after],
            edited=[case_id for case_id, digest in after.items() if before.get(case_id, digest) != digest],
            confirmation_attempts=len(confirmations),
            within_chance=found.within_chance,
            unexcused=found.unexcused,
            baseline=self._base.source,
            method=self._method,
            baseline_id=self._base.run_id,
        )

    def _find(self, confirmations: Sequence[CaseResult], remedy: str) -> Findings:
        if self._method < METHOD:
            return released_method.find(self._pairs, confirmations, self._rate)
        return findings.find(self._base, self._new, self._pairs, confirmations, self._rate, remedy)

    def _changes_by_category(self, overall: dict[str, Change]) -> dict[str, dict[str, Change]]:
        categories: dict[str, list[Pair]] = {}
        for pair in self._pairs:
            categories.setdefault(pair.new.category, []).append(pair)
        if len(categories) == 1:
            return dict.fromkeys(categories, overall)
        return {name: self._changes(pairs) for name, pairs in categories.items()}

    def _changes(self, pairs: list[Pair]) -> dict[str, Change]:
        names = sorted(dict.fromkeys(name for pair in pairs for name in pair.new.metrics), key=_reading_order)
        return {name: change for name in names if (change := self._change(name, pairs))}

    def _change(self, name: str, pairs: list[Pair]) -> Change | None:
        olds, nows, balanced = [], [], []
        for base, new in pairs:
            old = [value for value in base.metrics.get(name, ()) if value is not None]
            now = [value for value in new.metrics.get(name, ()) if value is not None]
            if old and now:
                olds.append(sum(old) / len(old))
                nows.append(sum(now) / len(now))
                # The sign-flip test takes a difference to be as likely as its opposite, which needs equal attempts.
                count = min(len(old), len(now))
                balanced.append((sum(now[:count]) - sum(old[:count])) / count)
        if not olds:
            return None

        differences = [now - old for old, now in zip(olds, nows, strict=True)]
        interval = stats.mean_interval(differences)
        if name == "pass_rate" and (padded := stats.mean_interval([*differences, 1, -1])):
            # One imagined flip each way, after Bonett and Price: seeing no flip does not make the change exactly 0.
            interval = max(-1.0, padded[0]), min(1.0, padded[1])
        if name == "pass_rate" and self._method >= METHOD:
            p_value = chance.rate_p_value([pair.tally() for pair in pairs])
        else:
            p_value = stats.sign_flip_p(balanced)
        return Change(math.fsum(olds) / len(olds), math.fsum(nows) / len(nows), interval, p_value, len(olds))


def _is_mixed(record: CaseRecord) -> bool:
    return 0 < record.passes < record.attempts


def _reading_order(name: str) -> int:
    return ("pass_rate", "score", "steps", "tokens", "cost_usd", "latency_ms").index(name.partition(":")[0])
