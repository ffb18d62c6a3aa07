import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from proctor.analysis.chance import MAX_ATTEMPTS, Tally, attempts_needed, decide, rate_p_value

ATTEMPTS = st.sampled_from([1, 2, 3, 5, 20, 39, 50])


def confirm(cases, passes):
    """Run the suspects until there are none. `passes(position)` is one more attempt at a case."""
    while (decision := decide(cases)).suspects:
        for position in decision.suspects:
            case = cases[position]
            cases[position] = case._replace(confirmations=(*case.confirmations, passes(position)))
    return decision


def deterministic(base, repeats, *, broken=0, failing=0, fixed=0, solid=0):
    states = [(1, 0)] * broken + [(0, 0)] * failing + [(0, 1)] * fixed + [(1, 1)] * solid
    return [Tally(before * base, base, now * repeats, repeats) for before, now in states]


@given(ATTEMPTS, ATTEMPTS, st.integers(0, 3), st.integers(0, 30), st.integers(0, 30), st.integers(1, 100))
def test_a_deterministic_agent_regresses_exactly_when_a_case_broke(base, repeats, broken, failing, fixed, solid):
    cases = deterministic(base, repeats, broken=broken, failing=failing, fixed=fixed, solid=solid)
    decision = confirm(cases, lambda position: False)
    assert (decision.verdict == "regressed") == (broken > 0)
    assert decision.reason == "rate" or decision.broken == list(range(broken))
    assert not any(case.confirmations for case in cases[broken:])


@pytest.mark.parametrize(("base", "failing", "attempts"), [(1, 0, 10), (1, 1, 20), (1, 9, 39), (2, 0, 10), (5, 9, 3)])
def test_what_one_break_costs_is_known_beforehand(base, failing, attempts):
    cases = deterministic(base, 1, broken=1, failing=failing, solid=40)
    assert attempts_needed(cases) == attempts
    confirm(cases, lambda position: False)
    assert 1 + len(cases[0].confirmations) == attempts


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40), ATTEMPTS, ATTEMPTS, st.integers())
def test_confirmation_ends_and_the_order_of_the_cases_does_not_matter(rates, base, repeats, seed):
    chance = random.Random(seed)

    def passes(rate, attempts):
        return sum(chance.random() < rate for _ in range(attempts))

    cases = [Tally(passes(rate, base), base, passes(rate**3, repeats), repeats) for rate in rates]
    decision = confirm(cases, lambda position: bool(passes(rates[position] ** 3, 1)))
    assert decision.verdict != "inconclusive"
    assert all(len(case.confirmations) < MAX_ATTEMPTS for case in cases)
    assert decide(cases[::-1]).verdict == decision.verdict


@pytest.mark.parametrize(("flaky", "rate"), [(1, 0.1), (2, 0.05), (3, 0.03), (5, 0.1)])
def test_a_few_cases_that_seldom_pass_are_not_taken_for_breaks(flaky, rate):
    chance = random.Random(1)
    alarms = 0
    for _ in range(2000):
        cases = [Tally(int(chance.random() < rate), 1, int(chance.random() < rate), 1) for _ in range(flaky)]
        alarms += confirm([*cases, Tally(1, 1, 1, 1)], lambda position: chance.random() < rate).verdict == "regressed"
    assert alarms <= 100


@pytest.mark.parametrize(("lost", "gained"), [(6, 0), (15, 5), (110, 90), (140, 110)])
def test_with_one_attempt_each_the_rate_test_is_mcnemars(lost, gained):
    cases = deterministic(1, 1, broken=lost, fixed=gained, solid=9)
    assert rate_p_value(cases) == pytest.approx(scipy_stats.binomtest(gained, lost + gained).pvalue, abs=1e-3)


def test_with_one_case_the_rate_test_is_fishers():
    one_sided = scipy_stats.fisher_exact([[5, 0], [4, 16]], alternative="greater").pvalue
    assert rate_p_value([Tally(5, 5, 4, 20)]) == pytest.approx(2 * one_sided)
