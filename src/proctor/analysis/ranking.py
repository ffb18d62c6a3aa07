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
from .race import ALPHA, Race, case_order, lead, verdict_of
from .snapshot import is_replay_miss

_POWER = 0.8

Passes = dict[str, list[bool | None]]
"""By case id, the `verdict_of` each attempt."""


def rank(name: str, reports: Mapping[str, Report], *, is_race: bool) -> Standings:
    notes: list[str] = []
    passes = {variant: _passes(variant, report, notes) for variant, report in reports.items()}
    same = _same_cases(reports, notes)
    if is_race:
        order = [same[position] for position in case_order(len(same))]
        race = Race(reports)
        race.advance(order, passes)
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
    undecided = _undecided({variant: passes[variant] for variant in compared}, shared, worse)
    return Standings(
        name,
        reports={variant: reports[variant] for variant in (*compared, *reversed(worse))},
        summaries={variant: summaries[variant] for variant in compared},
        cases=len(shared),
        worse=worse,
        metrics={variant: reports[variant].metrics for variant in whole},
        undecided={variant: _first_doubt(reports[variant]) for variant in undecided},
        more_cases=None if undecided else _more_cases([passes[variant] for variant in leaders], shared, len(reports)),
        is_race=is_race,
        partial=len(shared) < len(same) and not (is_race and len(leaders) == 1),
        notes=notes,
    )


def _passes(variant: str, report: Report, notes: list[str]) -> Passes:
    """Of the cases that have all their attempts. A call that a recording lacks says nothing about the agent."""
    passes = {}
    misses = []
    for attempts in group_by_case(report.case_results):
        if miss := next(filter(is_replay_miss, attempts), None):
            misses.append(miss.error)
        elif len(attempts) == report.run.repeats:
            passes[attempts[0].case_id] = list(map(verdict_of, attempts))
    if misses:
        lack = f"The recording of {variant} lacks {len(misses):,} of its cases"
        notes.append(f"{lack}, so they are not compared. The first: {misses[0]}")
    return passes


def _undecided(passes: Mapping[str, Passes], shared: list[str], worse: Mapping[str, Defeat]) -> list[str]:
    """The leaders that would be ruled out if their attempts without a verdict had failed, or that have no other."""
    verdicts = {variant: {v for case_id in shared for v in each[case_id]} for variant, each in passes.items()}
    doubted = [variant for variant in passes if variant not in worse and None in verdicts[variant]]
    if not doubted:
        return []
    as_failed: dict[str, Passes] = {
        variant: {case_id: list(map(bool, each[case_id])) for case_id in shared} for variant, each in passes.items()
    }
    spared = _test_pairs(as_failed, shared).keys() - _test_pairs(passes, shared).keys()
    return [variant for variant in doubted if variant in spared or verdicts[variant] == {None}]


def _first_doubt(report: Report) -> str:
    return next(result.error or "" for result in report.case_results if verdict_of(result) is None)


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
    return [fmean(list(map(lead, one[case_id], other[case_id]))) for case_id in shared]


def _test_pairs(passes: Mapping[str, Passes], shared: list[str]) -> dict[str, Defeat]:
    """Every pair is tested, with Holm's correction."""
    if not shared:
        return {}
    rates = {
        variant: fmean(each[case_id].count(True) / len(each[case_id]) for case_id in shared)
        for variant, each in passes.items()
    }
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
    gap = fmean(differences)
    if gap < 1e-9:
        return None
    level = ALPHA / math.comb(variants, 2)
    z = NormalDist().inv_cdf(1 - level / 2) + NormalDist().inv_cdf(_POWER)
    needed = max(z**2 * pvariance(differences) / gap**2, math.log2(2 / level) / gap)
    more = math.ceil(max(needed - len(shared), len(shared) / 4))
    return round(more, 2 - len(str(more)))
