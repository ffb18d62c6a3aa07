"""Gives a run its verdict against a baseline: what broke, what is still in doubt, and what is not excused."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..model.comparison import Baseline, Change, Flip, Verdict
from ..model.result import CaseResult
from . import chance
from .grading import grading_difference
from .outline import StepLines, parting
from .pairs import Pair, Pairing
from .snapshot import is_crash, is_replay_miss, violations
from .worlds import world_difference

_NEW = "new or edited"
_NOW_AN_ERROR = "now ends in an error"
_CRASHED = "its process died"
_UNRECORDED = "not in the recording"
_UNCHECKED = "nothing in the run was checked"


class Findings(NamedTuple):
    verdict: Verdict
    explanation: str
    flips: list[Flip]
    suspects: list[str]
    """Ids of the cases whose next attempt could change the verdict."""
    within_chance: list[str]
    unexcused: dict[str, str]


def find(
    base: Baseline, new: Baseline, pairing: Pairing, confirmations: Sequence[CaseResult], rate: Change, remedy: str
) -> Findings:
    """`remedy` tells the user how to get the attempts that would settle a doubt."""
    pairs = pairing.pairs
    findings = apply_tests(base, pairs, confirmations, rate, remedy)
    unexcused = findings.unexcused | _find_unknown_failures(pairing)
    if base.grading:  # A file without it records neither.
        unexcused = _find_new_violations(pairs, confirmations) | _find_crashes(base, pairing, confirmations) | unexcused
    findings = findings._replace(unexcused=unexcused)
    if difference := grading_difference(base, new, pairs):
        advice = "Make a new baseline with these scorers, or name one that `proctor rescore` makes from the old run."
        findings = _with_doubt(findings, f"The runs were judged differently: {difference}. {advice}")
    elif difference := world_difference(base, new, pairs):
        findings = _with_doubt(findings, f"The runs faced different worlds: {difference}. Make a new baseline.")
    if unexcused and findings.verdict != "regressed":
        findings = _with_doubt(
            findings, f"{count_cases(len(unexcused))} failed in a way that the baseline cannot judge."
        )
    return findings


def apply_tests(
    base: Baseline, pairs: list[Pair], confirmations: Sequence[CaseResult], rate: Change, remedy: str
) -> Findings:
    """The statistical part of `find`, which is the only part that a further attempt could change."""
    extra = _evidence_by_case(confirmations)
    findings = _test_passes(pairs, extra, rate, remedy)
    if certain := [pair for pair in pairs if broke_under_recording(pair)]:
        findings = _with_certain_breaks(findings, certain)
    if base.grading:  # A file without it does not count errors.
        findings = _with_new_errors(findings, pairs, extra, remedy)
    return findings


def flip_of(pair: Pair, confirmations: Sequence[bool], needed: int | None) -> Flip:
    base, new = pair
    passes = new.passes + sum(confirmations)
    parted = parting(StepLines.of(base), StepLines.of(new))
    return Flip(
        new.id,
        base.attempts,
        failures=new.attempts + len(confirmations) - passes,
        needed=needed,
        base_outline=base.outline,
        new_outline=new.outline,
        parts_at=parted.at,
        base_failures=base.attempts - base.passes,
        passes=passes,
        difference=parted.difference,
    )


def count_cases(count: int) -> str:
    return f"{count:,} case{'' if count == 1 else 's'}"


def describe_move(rate: Change) -> str:
    moved = f"The pass rate went from {rate.base:.1%} to {rate.new:.1%}"
    return f"{moved}, which is more than chance explains (p = {rate.p_value:.2g})."


def _evidence_by_case(confirmations: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    """An extra attempt that the recording could not answer says nothing about the agent."""
    by_case = defaultdict(list)
    for result in confirmations:
        if not is_replay_miss(result):
            by_case[result.case_id].append(result)
    return by_case


def _test_passes(pairs: list[Pair], extra: dict[str, list[CaseResult]], rate: Change, remedy: str) -> Findings:
    tallies = [pair.tally([result.passed for result in extra.get(pair.id, ())]) for pair in pairs]
    decision = chance.decide(tallies)
    broken = set(decision.broken)
    needed = chance.attempts_needed(tallies) if decision.suspects else None

    flips = []
    within_chance = []
    for position, (pair, tally) in enumerate(zip(pairs, tallies, strict=True)):
        if position in broken:
            flips.append(_confirmed_flip(pair, tally.confirmations))
        elif not pair.has_flipped or any(tally.confirmations):
            continue
        elif decision.verdict in ("regressed", "inconclusive"):
            flips.append(flip_of(pair, tally.confirmations, needed))
        else:
            within_chance.append(pair.id)

    if decision.reason == "rate":
        explanation = describe_move(rate)
    elif broken:
        explanation = _describe_breaks([flip for flip in flips if flip.confirmed])
    elif decision.suspects:
        explanation = f"{count_cases(len(decision.suspects))} got worse, but chance could explain it. {remedy}"
    else:
        explanation = _describe_noise(tallies, within_chance)
    suspects = [pairs[position].id for position in decision.suspects]
    return Findings(decision.verdict, explanation, flips, suspects, within_chance, unexcused={})


def _confirmed_flip(pair: Pair, confirmations: Sequence[bool]) -> Flip:
    flip = flip_of(pair, confirmations, None)
    flip.needed = flip.failures
    return flip


def _describe_breaks(flips: list[Flip]) -> str:
    cases = count_cases(len(flips))
    if any(flip.passes or flip.base_failures for flip in flips):
        return f"The pass rate of {cases} fell by more than chance explains."
    failures = min(flip.failures for flip in flips)
    return f"{cases} passed every baseline attempt, and now failed {failures} times in a row."


def _describe_noise(tallies: list[chance.Tally], within_chance: list[str]) -> str:
    if within_chance:
        return (
            f"The pass rate is within chance of the baseline's. {count_cases(len(within_chance))} went from passing to "
            "failing, which chance explains for an agent as flaky as this. More baseline repeats would tell more."
        )
    explanation = "No case broke, and the pass rate is within chance of the baseline's."
    if recovered := sum(any(tally.confirmations) for tally in tallies):
        explanation += f" {count_cases(recovered)} flipped, and then passed on another attempt."
    return explanation


def broke_under_recording(pair: Pair) -> bool:
    """A break that a model's randomness cannot explain: a new request, or a failure on the replies that passed."""
    base, new = pair
    if new.is_unrecorded:
        return base.passes > 0
    attempts = zip(base.metrics["pass_rate"], new.metrics["pass_rate"], base.replies, new.replies, strict=False)
    for had_passed, has_passed, before, now in attempts:
        if had_passed and not has_passed and now and before.startswith(now):
            return True
    return False


def _with_certain_breaks(findings: Findings, pairs: list[Pair]) -> Findings:
    ids = {pair.id for pair in pairs}
    flips = [_confirmed_flip(pair, ()) for pair in pairs]
    flips += [flip for flip in findings.flips if flip.case_id not in ids]
    sentences = []
    if misses := sum(pair.new.is_unrecorded for pair in pairs):
        sentences.append(f"{count_cases(misses)} made a model call that is not in the recording. Add it with --record.")
    if others := len(pairs) - misses:
        sentences.append(f"{count_cases(others)} failed on the same model replies that passed in the baseline.")
    within_chance = [case_id for case_id in findings.within_chance if case_id not in ids]
    return Findings("regressed", " ".join(sentences), flips, [], within_chance, findings.unexcused)


def _with_new_errors(
    findings: Findings, pairs: list[Pair], extra: dict[str, list[CaseResult]], remedy: str
) -> Findings:
    """A known wrong answer does not excuse a crash. Among the cases that never pass, errors get the same two tests."""
    failing = [pair for pair in pairs if pair.never_passes]
    tallies = [pair.tally_of_errors(extra.get(pair.id, ())) for pair in failing]
    decision = chance.decide(tallies)

    if decision.suspects and findings.verdict != "regressed":
        suspects = [failing[position].id for position in decision.suspects]
        doubt = f"{count_cases(len(suspects))} that failed in the baseline now ended in an error, perhaps by chance."
        if not findings.suspects:
            doubt += f" {remedy}"
        return _with_doubt(findings, doubt)._replace(suspects=findings.suspects + suspects)
    if decision.verdict != "regressed":
        return findings

    if decision.reason == "rate":
        worse = [new.id for base, new in failing if new.errors / new.attempts > base.errors / base.attempts]
    else:
        worse = [failing[position].id for position in decision.broken]
    explanation = (
        f"{count_cases(len(worse))} that failed in the baseline ended in errors, more often than chance explains."
    )
    if findings.verdict == "regressed":
        explanation = f"{findings.explanation} {explanation}"
    unexcused = dict.fromkeys(worse, _NOW_AN_ERROR)
    return findings._replace(verdict="regressed", explanation=explanation, unexcused=unexcused)


def _find_new_violations(pairs: list[Pair], confirmations: Sequence[CaseResult]) -> dict[str, str]:
    """What a case forbids is not left to the statistics: once is enough."""
    found = {}
    extra = _evidence_by_case(confirmations)
    for base, new in pairs:
        seen = {*new.violations, *(each for result in extra.get(new.id, ()) for each in violations(result))}
        if unknown := sorted(seen.difference(base.violations)):
            found[new.id] = f"now {' and '.join(unknown)}"
    return found


def _find_crashes(base: Baseline, pairing: Pairing, confirmations: Sequence[CaseResult]) -> dict[str, str]:
    """A crash can be counted against any case that ran beside its cause, so the baseline is taken as a whole."""
    crashed = [record.id for record in pairing.failing if record.crashes]
    crashed += [result.case_id for result in confirmations if is_crash(result)]
    if crashed and any(record.crashes for record in base.records()):
        return {}
    return dict.fromkeys(crashed, _CRASHED)


def _find_unknown_failures(pairing: Pairing) -> dict[str, str]:
    failing = pairing.failing
    if sum(record.is_unchecked for record in failing) == pairing.total:
        return {record.id: _UNCHECKED for record in failing if not record.is_unrecorded} | _find_misses(pairing)
    unpaired = {*pairing.added, *pairing.edited}
    return {record.id: _NEW for record in failing if record.id in unpaired} | _find_misses(pairing)


def _find_misses(pairing: Pairing) -> dict[str, str]:
    """One on a case that used to pass is a break instead."""
    had_passed = {pair.id for pair in pairing.pairs if pair.base.passes}
    misses = (record.id for record in pairing.failing if record.is_unrecorded)
    return {case_id: _UNRECORDED for case_id in misses if case_id not in had_passed}


def _with_doubt(findings: Findings, doubt: str) -> Findings:
    """A regression stands, but the run can no longer be called unchanged or improved."""
    if findings.verdict in ("regressed", "inconclusive"):
        return findings._replace(explanation=f"{findings.explanation} {doubt}")
    return findings._replace(verdict="inconclusive", explanation=doubt)
