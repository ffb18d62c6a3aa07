"""Compares two runs: the verdict, the cases that moved, and the change in each metric."""

import math
import operator
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..model.comparison import METHOD, Baseline, CaseRecord, Change, Comparison
from ..model.result import CaseResult
from . import chance, findings, released_method, stats
from .metric_changes import metric_changes
from .pairs import Pair, Pairing, Series


class PairedRuns:
    """A baseline and a new run's records, to be judged again as confirmation attempts come in."""

    def __init__(self, base: Baseline, records: Iterable[CaseRecord], method: int = METHOD) -> None:
        self._base = base
        self._method = method
        self._pairing = Pairing(base, records)
        self._pairs = self._pairing.pairs
        self._rate = self._change("pass_rate", self._pairing.series["pass_rate"], self._pairs)

    def suspects(self, confirmations: Sequence[CaseResult]) -> list[str]:
        """Ids of the cases whose next attempt could change the verdict."""
        if self._method < METHOD:
            return released_method.find(self._pairing, confirmations, self._rate).suspects
        return findings.apply_tests(self._base, self._pairs, confirmations, self._rate, remedy="").suspects

    def compare(self, new: Baseline, confirmations: Sequence[CaseResult], remedy: str) -> Comparison:
        """`new` gives the new run's grading and metrics. `remedy` says how to get the attempts that settle a doubt."""
        pairing = self._pairing
        if self._method < METHOD:
            found = released_method.find(pairing, confirmations, self._rate)
        else:
            found = findings.find(self._base, new, pairing, confirmations, self._rate, remedy)
        changes = self._changes(pairing.series, self._pairs)
        recovered = {result.case_id for result in confirmations if result.passed}
        broke = dict.fromkeys(flip.case_id for flip in found.flips)
        flaky = [now.id for old, now in self._pairs if _is_mixed(old) or _is_mixed(now) or now.id in recovered]
        return Comparison(
            found.verdict,
            found.explanation,
            changes | metric_changes(self._base, new, pairing),
            self._changes_by_category(changes),
            broke=list(broke),
            flips=found.flips,
            fixed=[now.id for old, now in self._pairs if not old.passes and now.passes == now.attempts],
            flaky=[case_id for case_id in flaky if case_id not in broke],
            added=pairing.added,
            removed=pairing.removed,
            edited=pairing.edited,
            confirmation_attempts=len(confirmations),
            within_chance=found.within_chance,
            unexcused=found.unexcused,
            baseline=self._base.source,
            method=self._method,
            baseline_id=self._base.run_id,
        )

    def _changes_by_category(self, overall: dict[str, Change]) -> dict[str, dict[str, Change]]:
        categories = dict.fromkeys(self._pairing.series["pass_rate"].categories)
        if len(categories) == 1:
            return dict.fromkeys(categories, overall)
        series: dict[str, dict[str, Series]] = {category: {} for category in categories}
        for name, whole in self._pairing.series.items():
            for category, part in whole.by_category().items():
                series[category][name] = part
        pairs = defaultdict(list)
        for pair in self._pairs:
            pairs[pair.new.category].append(pair)
        return {category: self._changes(series[category], pairs[category]) for category in categories}

    def _changes(self, series: dict[str, Series], pairs: list[Pair]) -> dict[str, Change]:
        names = sorted((name for name in series if series[name].new), key=_reading_order)
        return {name: self._change(name, series[name], pairs) for name in names}

    def _change(self, name: str, series: Series, pairs: list[Pair]) -> Change:
        differences = array("d", map(operator.sub, series.new, series.base))
        interval = stats.mean_interval(differences)
        if name == "pass_rate" and (padded := stats.mean_interval(differences + array("d", (1, -1)))):
            # One imagined flip each way, after Bonett and Price: seeing no flip does not make the change exactly 0.
            interval = max(-1.0, padded[0]), min(1.0, padded[1])
        if name == "pass_rate" and self._method >= METHOD:
            p_value = chance.rate_p_value([pair.tally() for pair in pairs])
        else:
            p_value = stats.sign_flip_p(series.balanced)
        count = len(differences)
        return Change(math.fsum(series.base) / count, math.fsum(series.new) / count, interval, p_value, count)


def _is_mixed(record: CaseRecord) -> bool:
    return 0 < record.passes < record.attempts


def _reading_order(name: str) -> int:
    return ("pass_rate", "score", "steps", "tokens", "cost_usd", "latency_ms").index(name.partition(":")[0])
