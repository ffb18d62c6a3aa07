"""Tells a regression from chance.

Two tests can each call a run regressed. The rate test sees many small losses, and the case test sees a few cases that
broke. Only the case test reads confirmation attempts, because they are chosen by their outcome.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from ..model.comparison import Verdict
from .stats import binomial_tail

# One-sided, for each of the two tests.
ALPHA = 0.025
# One pass and then 39 failures has p = 1/40: the fewest that convict a case with one baseline attempt.
MAX_ATTEMPTS = 39
# Whatever its rate, an unchanged case passes once and then fails this often in at most 3.5% of runs.
FAILURES_IF_ALONE = 10
# Chasing smaller drops, such as from 3 passes of 5, costs too many attempts.
SUSPECT_DROP = Fraction(3, 5)
# A case that passed only in the new run counts in full as flaky once it has also failed there this often.
FAILURES_TO_BE_FLAKY = 5
# The exact rate test is quadratic in the number of totals that the new run could have had.
MAX_EXACT_TOTALS = 200


class Tally(NamedTuple):
    """How one case went in both runs. Each run has at least one attempt."""

    base_passes: int
    base_attempts: int
    new_passes: int
    new_attempts: int
    confirmations: tuple[bool, ...] = ()


class Decision(NamedTuple):
    verdict: Verdict
    reason: Literal["rate", "cases"] | None
    """The test that gave a verdict of regressed or improved."""
    broken: list[int]
    """Positions of the cases that the case test convicts. Can be empty when the rate alone settles it."""
    suspects: list[int]
    """Positions of the cases to run once more. There are some exactly when the verdict is inconclusive."""


def decide(cases: Sequence[Tally]) -> Decision:
    """Call it again after each round of confirmation attempts, until it names no suspects."""
    counts = Counter(cases)
    p_drop, p_rise = _rate_test(counts)
    convicted = _case_test(counts)
    broken = [position for position, case in enumerate(cases) if case in convicted]

    if p_drop <= ALPHA:
        return Decision("regressed", "rate", broken, [])
    if broken:
        return Decision("regressed", "cases", broken, [])
    if _could_convict(counts, MAX_ATTEMPTS):  # Otherwise no further attempt is worth paying for.
        suspects = [position for position, case in enumerate(cases) if is_suspect(case)]
        return Decision("inconclusive", None, [], suspects)
    if p_rise <= ALPHA:
        return Decision("improved", "rate", [], [])
    return Decision("unchanged", None, [], [])


def broken_cases(cases: Iterable[Tally]) -> Counter[Tally]:
    """By the case test alone."""
    counts = Counter(cases)
    return Counter({case: counts[case] for case in _case_test(counts)})


def rate_p_value(cases: Sequence[Tally]) -> float:
    """The rate test, two-sided."""
    return min(1.0, 2 * min(_rate_test(Counter(cases))))


def attempts_needed(cases: Sequence[Tally]) -> int:
    """How many attempts would settle an inconclusive run, if its suspects went on failing."""
    counts = Counter(cases)
    for attempts in range(2, MAX_ATTEMPTS):
        if _could_convict(counts, attempts):
            return attempts
    return MAX_ATTEMPTS


def _could_convict(counts: Counter[Tally], attempts: int) -> bool:
    """Would the run have regressed, if each suspect failed until it had had this many attempts?"""
    at_worst: Counter[Tally] = Counter()
    for case, count in counts.items():
        if is_suspect(case):
            at_worst[_failing_until(case, attempts)] += count
        else:
            at_worst[case] += count
    return bool(_case_test(at_worst))


def _rate_test(counts: Counter[Tally]) -> tuple[float, float]:
    """The p-values of a drop and of a rise: the exact test stratified by case, or Cochran-Mantel-Haenszel's if large.

    If nothing changed, each of a case's passes was as likely to fall on any of its attempts, in either run.
    """
    strata: Counter[tuple[float, ...]] = Counter()
    observed = 0
    for case, count in counts.items():
        passes = case.base_passes + case.new_passes
        if 0 < passes < case.base_attempts + case.new_attempts:
            strata[_hypergeometric(passes, case.base_attempts, case.new_attempts)] += count
            observed += count * (case.new_passes - max(0, passes - case.base_attempts))

    if sum(count * (len(pmf) - 1) for pmf, count in strata.items()) <= MAX_EXACT_TOTALS:
        total = _convolve(tuple(sorted(strata.elements())))
        return min(1.0, sum(total[: observed + 1])), min(1.0, sum(total[observed:]))

    mean = variance = 0.0
    for pmf, count in strata.items():
        centre = sum(value * chance for value, chance in enumerate(pmf))
        mean += count * centre
        variance += count * sum((value - centre) ** 2 * chance for value, chance in enumerate(pmf))
    scale = math.sqrt(2 * variance)
    # The halves are the continuity correction.
    return math.erfc((mean - observed - 0.5) / scale) / 2, math.erfc((observed - mean - 0.5) / scale) / 2


def _case_test(counts: Counter[Tally]) -> set[Tally]:
    """The cases that broke."""
    return _fallen_beyond_chance(counts) | _lone_flips(counts)


def _fallen_beyond_chance(counts: Counter[Tally]) -> set[Tally]:
    """Did more cases fall than chance explains, or one fall further?"""
    fallen = {case: p_value for case in counts if (p_value := _case_p_value(case)) <= ALPHA}
    if not fallen:
        return set()

    at_risk = _count_at_risk(counts)
    if binomial_tail(sum(counts[case] for case in fallen), at_risk, max(fallen.values())) <= ALPHA:
        return set(fallen)
    return {case for case, p_value in fallen.items() if p_value * at_risk <= ALPHA}  # Bonferroni's correction.


def _lone_flips(counts: Counter[Tally]) -> set[Tally]:
    """Where hardly any other case has ever failed, a flip is settled sooner.

    The long wait guards against the many cases that seldom pass, one of which was lucky in the baseline. The unlucky
    ones would be seen failing, so the wait need only grow with the number of other cases that have failed.
    """
    flips = set()
    others = 0
    for case, count in counts.items():
        passes, attempts = _with_confirmations(case)
        if case.base_passes == case.base_attempts and not passes:
            flips.add(case)
        elif case.base_passes + passes < case.base_attempts + attempts:
            others += count
    needed = FAILURES_IF_ALONE * (1 + others)
    if needed > MAX_ATTEMPTS:
        return set()
    return {case for case in flips if case.new_attempts + len(case.confirmations) >= needed}


def _count_at_risk(counts: Counter[Tally]) -> int:
    """How many cases chance could have made look broken, the broken ones included."""
    at_risk = 0.0
    for case, count in counts.items():
        if not _is_at_risk(case):
            continue
        if case.base_passes:
            at_risk += count
        else:
            # It may have been fixed, and a fix must not excuse a break. Each new failure makes that less likely.
            failures = case.new_attempts - case.new_passes
            at_risk += count * min(1, failures / FAILURES_TO_BE_FLAKY)
    return round(at_risk)


@lru_cache(maxsize=4096)
def _is_at_risk(case: Tally) -> bool:
    """Could the same outcomes, with the passes first, have made this case look broken? After Tarone."""
    if _case_p_value(case) <= ALPHA:
        return True
    passes = case.base_passes + case.new_passes
    if passes <= case.base_attempts:
        return passes > 0
    unluckiest = Tally(case.base_attempts, case.base_attempts, passes - case.base_attempts, case.new_attempts)
    return is_suspect(unluckiest) or _case_p_value(unluckiest) <= ALPHA


@lru_cache(maxsize=4096)
def is_suspect(case: Tally) -> bool:
    """Whether it fell so far that further attempts could show it to be broken."""
    passes, attempts = _with_confirmations(case)
    if attempts >= MAX_ATTEMPTS:
        return False
    if passes >= case.base_passes:
        # So one pass clears a case that has one baseline attempt, which is what keeps confirmation cheap.
        return False
    return Fraction(case.base_passes, case.base_attempts) - Fraction(passes, attempts) > SUSPECT_DROP


def _with_confirmations(case: Tally) -> tuple[int, int]:
    return case.new_passes + sum(case.confirmations), case.new_attempts + len(case.confirmations)


def _failing_until(case: Tally, attempts: int) -> Tally:
    _, so_far = _with_confirmations(case)
    return case._replace(confirmations=case.confirmations + (False,) * (attempts - so_far))


@lru_cache(maxsize=4096)
def _case_p_value(case: Tally) -> float:
    """Fisher's exact test that one case's pass rate fell."""
    new_passes, new_attempts = _with_confirmations(case)
    if case.base_attempts <= 2 and new_attempts < MAX_ATTEMPTS:
        # So short a baseline is often passed by a case that seldom passes. Only a long wait tells that from a break.
        return 1.0
    passes = case.base_passes + new_passes
    pmf = _hypergeometric(passes, case.base_attempts, new_attempts)
    return sum(pmf[: new_passes - max(0, passes - case.base_attempts) + 1])


@lru_cache(maxsize=4096)
def _hypergeometric(passes: int, base_attempts: int, new_attempts: int) -> tuple[float, ...]:
    """The chance of each number of the passes falling in the new run, from the fewest possible to the most."""
    ways = math.comb(base_attempts + new_attempts, passes)
    possible = range(max(0, passes - base_attempts), min(passes, new_attempts) + 1)
    return tuple(math.comb(new_attempts, k) * math.comb(base_attempts, passes - k) / ways for k in possible)


@lru_cache(maxsize=2)  # Every round asks for the same ones.
def _convolve(pmfs: tuple[tuple[float, ...], ...]) -> tuple[float, ...]:
    """The distribution of a sum of independent counts."""
    total = [1.0]
    for pmf in pmfs:
        wider = [0.0] * (len(total) + len(pmf) - 1)
        for value, chance in enumerate(pmf):
            for position, so_far in enumerate(total, start=value):
                wider[position] += chance * so_far
        total = wider
    return tuple(total)
