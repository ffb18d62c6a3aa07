"""Ranks runs on the cases that they share, and finds which are worse than chance explains."""

import itertools
import math
from collections.abc import Mapping
from statistics import NormalDist, fmean, pvariance

from .._util.errors import ProctorError
from ..model.ranking import Defeat, Standings
from ..model.report import Report, Summary
from ..model.result import group_by_case
from . import stats
from .aggregate import Totals
from .race import ALPHA, Race, case_order
from .snapshot import is_replay_miss

_POWER = 0.8

Passes = dict[str, list[bool]]
"""By case id, whether each attempt passed."""


def rank(name: str, reports: Mapping[str, Report], *, is_race: bool) -> Standings:
    notes: list[str] = []
    passes = {variant: _passes(variant, report, notes) for variant, report in reports.items()}
    same = _same_cases(reports, notes)
    if is_race:
        order = [same[position] for position in case_order(len(same))]
        race = Race(reports)
        race.advance(order, {variant: _rates(each) for variant, each in passes.items()})
        shared, worse = order[: race.cases], race.dropped
        compared = [each for each in reports if each not in worse or worse[each].cases == race.cases]
    else:
        shared = [case_id for case_id in same if all(case_id in each for each in passes.values())]
        worse, compared = _test_pairs(passes, shared), list(reports)

    summaries = {variant: _summary(reports[variant], set(shared)) for variant in compared}
    compared.sort(key=lambda variant: (variant in worse, -summaries[variant].overall_pass_rate))
    leaders = [variant for variant in compared if variant not in worse]
    whole = [each for each in compared if reports[each].total_cases == len(shared) and not reports[each].partial]
    if any(reports[each].run.settings.get("metrics") for each in compared if each not in whole):
        notes.append("Run metrics are shown only for a whole run of exactly the compared cases.")
    return Standings(
        name,
        reports={variant: reports[variant] for variant in (*compared, *reversed(worse))},
        summaries={variant: summaries[variant] for variant in compared},
        cases=len(shared),
        worse=worse,
        metrics={variant: reports[variant].metrics for variant in whole},
        more_cases=_more_cases([passes[variant] for variant in leaders], shared, len(reports)),
        is_race=is_race,
        partial=len(shared) < len(same) and not (is_race and len(leaders) == 1),
        notes=notes,
    )


def _passes(variant: str, report: Report, notes: list[str]) -> Passes:
    """Of the cases that have all their attempts. A call that a recording lacks says nothing about the agent."""
    passes = {}
    unrecorded = 0
    for attempts in group_by_case(report.case_results):
        if any(map(is_replay_miss, attempts)):
            unrecorded += 1
        elif len(attempts) == report.run.repeats:
            passes[attempts[0].case_id] = [result.passed for result in attempts]
    if unrecorded:
        notes.append(f"The recording of {variant} lacks {unrecorded:,} of its cases, so they are not compared.")
    return passes


def _rates(passes: Passes) -> dict[str, float]:
    return {case_id: fmean(attempts) for case_id, attempts in passes.items()}


def _same_cases(reports: Mapping[str, Report], notes: list[str]) -> list[str]:
    """The ids of the cases that every run was given, with the same input and checks."""
    first, *others = (report.cases for report in reports.values())
    same = [case.case_id for case in first]
    if all(cases is first for cases in others):
        return same
    digests = [{case.case_id: case.digest() for case in cases} for cases in (first, *others)]
    same = [case_id for case_id in same if len({each.get(case_id) for each in digests}) == 1]
    if not same:
        raise ProctorError("The runs have no unedited case in common, so they cannot be ranked.")
    if left_out := len(set().union(*digests)) - len(same):
        notes.append(f"Cases that some run lacks, or has in another form, are left out: {left_out:,}.")
    return same


def _summary(report: Report, shared: set[str]) -> Summary:
    totals = Totals()
    for attempts in group_by_case(report.case_results):
        if attempts[0].case_id in shared:
            totals.add(attempts)
    return Summary(**totals.figures())


def _differences(one: Passes, other: Passes, shared: list[str]) -> list[float]:
    """The sign-flip test needs as many attempts on each side, so the longer is cut."""
    return [fmean([a - b for a, b in zip(one[case_id], other[case_id], strict=False)]) for case_id in shared]


def _test_pairs(passes: Mapping[str, Passes], shared: list[str]) -> dict[str, Defeat]:
    """Every pair is tested, with Holm's correction."""
    if not shared:
        return {}
    rates = {variant: fmean(fmean(each[case_id]) for case_id in shared) for variant, each in passes.items()}
    tests = []
    for better, other in itertools.combinations(sorted(rates, key=lambda variant: -rates[variant]), 2):
        differences = _differences(passes[better], passes[other], shared)
        is_ahead = sum(differences) > 0 and rates[better] > rates[other]
        tests.append((stats.sign_flip_p(differences) if is_ahead else 1.0, better, other))
    worse: dict[str, Defeat] = {}
    corrected = 0.0
    for done, (p_value, better, other) in enumerate(sorted(tests)):
        corrected = max(corrected, p_value * (len(tests) - done))
        if corrected > ALPHA:
            break
        worse.setdefault(other, Defeat(better, len(shared), rates[other], rates[better], corrected))
    return worse


def _more_cases(leaders: list[Passes], shared: list[str], variants: int) -> int | None:
    """By the normal approximation, if the lead is as large as it looks."""
    if len(leaders) < 2 or not shared:
        return None
    differences = _differences(leaders[0], leaders[1], shared)
    lead = fmean(differences)
    if lead < 1e-9:
        return None
    level = ALPHA / math.comb(variants, 2)
    z = NormalDist().inv_cdf(1 - level / 2) + NormalDist().inv_cdf(_POWER)
    needed = max(z**2 * pvariance(differences) / lead**2, math.log2(2 / level) / lead)
    more = math.ceil(max(needed - len(shared), len(shared) / 4))
    return round(more, 2 - len(str(more)))
