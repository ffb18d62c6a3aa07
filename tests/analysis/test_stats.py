import random

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from proctor.analysis import released_method, stats
from proctor.analysis.calibration import Labelled, calibration, kappa

COUNTS = st.integers(1, 300).flatmap(lambda total: st.tuples(st.integers(0, total), st.just(total)))


def permutation_p(differences, **options):
    data = (numpy.array(differences, float),)
    return scipy_stats.permutation_test(data, numpy.mean, permutation_type="samples", **options).pvalue


@given(COUNTS)
def test_wilson(counts):
    passes, total = counts
    expected = scipy_stats.binomtest(passes, total).proportion_ci(method="wilson")
    assert stats.wilson(passes / total, total) == pytest.approx(tuple(expected), abs=1e-9)


@given(COUNTS, st.integers(1, 300))
def test_pass_at_k_and_pass_hat_k(counts, k):
    passes, total = counts
    k = min(k, total)
    drawn = scipy_stats.hypergeom(total, passes, k)
    assert stats.pass_at_k(total, passes, k) == pytest.approx(drawn.sf(0))
    assert stats.pass_hat_k(total, passes, k) == pytest.approx(drawn.pmf(k))


@given(COUNTS)
def test_on_flips_it_is_the_exact_mcnemar_test(counts):
    broke, flips = counts
    differences = [-1] * broke + [1] * (flips - broke) + [0] * 5
    assert stats.sign_flip_p(differences) == pytest.approx(scipy_stats.binomtest(broke, flips).pvalue)


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=9))
def test_small_samples_are_enumerated(fifths):
    assert stats.sign_flip_p([each / 5 for each in fifths]) == pytest.approx(
        permutation_p(fifths, n_resamples=numpy.inf)
    )


@pytest.mark.parametrize("size", [30, 203, 900])
def test_large_samples_come_close(size):
    chance = random.Random(size)
    differences = [chance.gauss(1.5 / size**0.5, 1) for _ in range(size)]
    assert stats.sign_flip_p(differences) == pytest.approx(permutation_p(differences, rng=1), abs=0.025)


@pytest.mark.parametrize("size", [2, 3, 6, 7, 8, 20, 500])
def test_the_interval_is_students(size):
    values = [random.Random(at).random() for at in range(size)]
    assert stats.mean_interval(values) == pytest.approx(
        tuple(scipy_stats.ttest_1samp(values, 0).confidence_interval()), abs=1e-4
    )


@given(st.lists(st.floats(0, 1e6), min_size=1), st.floats(0, 1))
def test_percentiles(values, share):
    assert stats.percentile(sorted(values), share) == pytest.approx(numpy.quantile(values, share), abs=1e-6)


def test_the_failures_needed():
    assert [released_method.failures_needed(*given) for given in ((5, 50), (5, 500), (10, 50), (1, 50))] == [
        6,
        10,
        4,
        10,
    ]


def test_kappa():
    assert kappa(20, 5, 10, 15) == pytest.approx(0.4)
    assert kappa(9, 0, 0, 0) is None


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2).filter(
        lambda rows: len({a for a, _ in rows}) == 2
    )
)
def test_no_threshold_beats_the_best(rows):
    def at(threshold):
        return calibration([Labelled("id", label, score >= threshold, score) for label, score in rows])

    best = at(0)
    assert at(best.best_threshold).kappa == best.best_kappa == max(at(score).kappa for _, score in rows)
