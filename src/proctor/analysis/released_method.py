"""The rules of Proctor 0.1, so that the runs which it stored keep their verdicts."""

import itertools
from collections import Counter
from collections.abc import Sequence

from ..model.comparison import Change, Flip, Verdict
from ..model.result import CaseResult
from .findings import Findings, count_cases, describe_move, flip_of
from .pairs import Pairing

_ALPHA = 0.05
_ERROR_BUDGET = 0.03
_MOST_FAILURES = 10


def find(pairing: Pairing, confirmations: Sequence[CaseResult], rate: Change) -> Findings:
    recovered = {result.case_id for result in confirmations if result.passed}
    extra = Counter(result.case_id for result in confirmations)
    flips = []
    for pair in pairing.pairs:
        if pair.has_flipped and pair.id not in recovered:
            needed = failures_needed(pair.base.attempts, pairing.paired)
            flips.append(flip_of(pair, [False] * extra[pair.id], needed))

    has_dropped = rate.p_value < _ALPHA and rate.difference < 0
    suspects = [flip.case_id for flip in flips if not (flip.confirmed or has_dropped)]
    verdict, explanation = _verdict(rate, flips)
    return Findings(verdict, explanation, flips, suspects, within_chance=[], unexcused={})


def failures_needed(base_attempts: int, cases: int) -> int:
    """How often in a row a case must fail, after passing every baseline attempt, before it counts as broken.

    An unchanged case does both with probability p^n (1-p)^m, which peaks at p = n / (n + m). The answer is the
    least m that keeps the sum over all cases within the budget.
    """
    for failures in itertools.count(2):
        peak = base_attempts / (base_attempts + failures)
        if failures == _MOST_FAILURES or cases * peak**base_attempts * (1 - peak) ** failures <= _ERROR_BUDGET:
            break
    return failures


def _verdict(rate: Change, flips: list[Flip]) -> tuple[Verdict, str]:
    is_significant = rate.p_value < _ALPHA
    if broken := [flip for flip in flips if flip.confirmed]:
        failures = min(flip.failures for flip in broken)
        cases = count_cases(len(broken))
        return "regressed", f"{cases} passed every baseline attempt, and now failed {failures} times in a row."
    if is_significant and rate.difference < -1e-9:
        return "regressed", describe_move(rate)
    if flips:
        cases = count_cases(len(flips))
        return "inconclusive", f"{cases} went from passing to failing, but chance could explain it. Resume the run."
    if is_significant and rate.difference > 0:
        return "improved", describe_move(rate)
    return "unchanged", "No case broke, and the pass rate is within chance of the baseline's."
