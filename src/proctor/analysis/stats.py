"""Intervals and tests. The unit is always the case: repeats are averaged first, never pooled."""

import math
import random
from bisect import bisect_left
from collections.abc import Sequence

Z_95 = 1.959963984540054
_ENUMERATE_UP_TO = 24
_SAMPLE_UP_TO = 400
_DRAWS = 4999


def wilson(rate: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval. Unlike the normal one, it keeps its coverage near 0 and 1."""
    if not count:
        return 0.0, 1.0
    pull = Z_95**2 / count
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return (0.0 if rate == 0 else centre - margin), (1.0 if rate == 1 else centre + margin)


def pass_hat_k(attempts: int, passes: int, k: int) -> float:
    """The chance that k attempts, drawn without replacement, all pass."""
    return math.comb(passes, k) / math.comb(attempts, k)


def pass_at_k(attempts: int, passes: int, k: int) -> float:
    """The chance that at least one of k attempts passes."""
    return 1 - pass_hat_k(attempts, attempts - passes, k)


def percentile(ordered: Sequence[float], share: float) -> float:
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def sign_flip_p(differences: Sequence[float]) -> float:
    """The two-sided permutation test of paired differences. On pass/fail data it is the exact McNemar test.

    Exact for differences of one size or up to 24 of them, a seeded sample up to 400, and normal beyond that.
    """
    tolerance = 1e-9 * max(map(abs, differences), default=0)
    signed = [each for each in differences if abs(each) > tolerance]
    sizes = [abs(each) for each in signed]
    observed = abs(math.fsum(signed)) - tolerance
    if observed <= 0:
        return 1.0
    if max(sizes) - min(sizes) <= tolerance:
        rises = sum(each > 0 for each in signed)
        return min(1.0, 2 * binomial_tail(max(rises, len(signed) - rises), len(signed), 0.5))
    if len(sizes) <= _ENUMERATE_UP_TO:
        return _enumerated_p(sizes, observed)
    if len(sizes) <= _SAMPLE_UP_TO:
        return _sampled_p(sizes, observed)
    return math.erfc(observed / math.sqrt(2 * math.fsum(each * each for each in sizes)))


def _enumerated_p(sizes: Sequence[float], observed: float) -> float:
    """Counts the choices of signs whose sum is as large, by meeting in the middle."""
    left, right = _signed_sums(sizes[::2]), sorted(_signed_sums(sizes[1::2]))
    as_large = sum(len(right) - bisect_left(right, observed - each) for each in left)
    return 2 * as_large / 2.0 ** len(sizes)


def _sampled_p(sizes: Sequence[float], observed: float) -> float:
    # One random byte picks the signs of eight differences at once.
    tables = [_signed_sums([*sizes[at : at + 8], *[0.0] * 8][:8]) for at in range(0, len(sizes), 8)]
    draw = random.Random(0).randbytes
    sums = map(sum, zip(*(map(table.__getitem__, draw(_DRAWS)) for table in tables), strict=True))
    return (sum(abs(each) >= observed for each in sums) + 1) / (_DRAWS + 1)


def _signed_sums(sizes: Sequence[float]) -> list[float]:
    sums = [0.0]
    for size in sizes:
        sums = [each + sign for sign in (size, -size) for each in sums]
    return sums


def binomial_tail(successes: int, trials: int, chance: float) -> float:
    """The chance of at least this many successes."""
    if chance == 0:  # A p-value can underflow.
        return 0.0
    total = 0.0
    for k in range(successes, trials + 1):
        log_ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        total += math.exp(log_ways + k * math.log(chance) + (trials - k) * math.log1p(-chance))
    return min(1.0, total)


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean."""
    if (count := len(values)) < 2:
        return None
    mean = math.fsum(values) / count
    error = math.sqrt(math.fsum((each - mean) ** 2 for each in values) / (count - 1) / count)
    return mean - _t_95(count - 1) * error, mean + _t_95(count - 1) * error


def _t_95(freedom: int) -> float:
    if freedom <= 5:
        return (12.706205, 4.302653, 3.182446, 2.776445, 2.570582)[freedom - 1]
    z = Z_95  # The Cornish-Fisher expansion, within 1e-4 from here on.
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
