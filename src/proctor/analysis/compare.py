"""Tells a regression from chance.

Two things make a run `regressed`: a paired test of the pass rate, which sees many small losses, and a confirmed
flip, which sees a few cases that truly broke.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from .._util.errors import ProctorError
from ..model.comparison import Baseline, CaseRecord, Change, Comparison, Flip, Verdict
from ..model.result import CaseResult
from . import stats

ALPHA = 0.05
_Pair = tuple[CaseRecord, CaseRecord]


def compare(
    base: Baseline, new: Baseline, confirmations: Sequence[CaseResult] = (), *, flips_were_rerun: bool = False
) -> Comparison:
    """With `flips_were_rerun`, a loss that is neither significant nor a standing flip counts as noise."""
    before = {record.id: record for record in base.cases}
    after = {record.id for record in new.cases}
    pairs = _pairs(base, new)
    flips = _flips(pairs, confirmations)
    changes = _changes(pairs)
    categories: dict[str, list[_Pair]] = {}
    for pair in pairs:
        categories.setdefault(pair[1].category, []).append(pair)
    recovered = {result.case_id for result in confirmations if result.passed}
    verdict, explanation = _verdict(changes["pass_rate"], flips, recovered, flips_were_rerun)
    return Comparison(
        verdict,
        explanation,
        changes,
        {name: changes if len(categories) == 1 else _changes(members) for name, members in categories.items()},
        broke=[flip.case_id for flip in flips],
        flips=flips,
        fixed=[now.id for old, now in pairs if not old.passes and now.passes == now.attempts],
        flaky=[now.id for old, now in pairs if _is_mixed(old) or _is_mixed(now) or now.id in recovered],
        added=[record.id for record in new.cases if record.id not in before],
        removed=[record.id for record in base.cases if record.id not in after],
        edited=[record.id for record in new.cases if record.id in before and before[record.id].digest != record.digest],
        confirmation_attempts=len(confirmations),
    )


def check_overlap(base: Baseline, digests: Iterable[tuple[str, str]]) -> None:
    """`digests` are the new cases' ids and digests."""
    before = {record.id: record.digest for record in base.cases}
    shares_an_id = False
    for case_id, digest in digests:
        if before.get(case_id) == digest:
            return
        shares_an_id = shares_an_id or case_id in before
    problem = "Every case that the runs share has been edited" if shares_an_id else "The runs have no case in common"
    raise ProctorError(f"{problem}, so they cannot be compared. Make a baseline from the same cases.")


def find_flips(base: Baseline, new: Baseline, confirmations: Sequence[CaseResult]) -> list[Flip]:
    return _flips(_pairs(base, new), confirmations)


def _flips(pairs: list[_Pair], confirmations: Sequence[CaseResult]) -> list[Flip]:
    recovered = {result.case_id for result in confirmations if result.passed}
    extra = Counter(result.case_id for result in confirmations)
    return [
        Flip(
            now.id,
            old.attempts,
            failures=now.attempts + extra[now.id],
            needed=stats.failures_needed(old.attempts, len(pairs)),
            base_outline=old.outline,
            new_outline=now.outline,
            parts_at=next((at for at, (a, b) in enumerate(zip_longest(old.outline, now.outline)) if a != b), None),
        )
        for old, now in pairs
        if old.passes == old.attempts and not now.passes and now.id not in recovered
    ]


def has_clearly_dropped(base: Baseline, new: Baseline) -> bool:
    change = _change("pass_rate", _pairs(base, new))
    return bool(change and change.p_value < ALPHA and change.difference < 0)


def _pairs(base: Baseline, new: Baseline) -> list[_Pair]:
    check_overlap(base, ((record.id, record.digest) for record in new.cases))
    before = {(record.id, record.digest): record for record in base.cases}
    return [(old, record) for record in new.cases if (old := before.get((record.id, record.digest)))]


def _is_mixed(record: CaseRecord) -> bool:
    return 0 < record.passes < record.attempts


def _changes(pairs: list[_Pair]) -> dict[str, Change]:
    names = sorted(dict.fromkeys(name for _, now in pairs for name in now.metrics), key=_reading_order)
    return {name: change for name in names if (change := _change(name, pairs))}


def _reading_order(name: str) -> int:
    return ("pass_rate", "score", "steps", "tokens", "cost_usd", "latency_ms").index(name.partition(":")[0])


def _change(name: str, pairs: list[_Pair]) -> Change | None:
    olds, nows, balanced = [], [], []
    for old_record, new_record in pairs:
        old = [value for value in old_record.metrics.get(name, ()) if value is not None]
        now = [value for value in new_record.metrics.get(name, ()) if value is not None]
        if old and now:
            olds.append(sum(old) / len(old))
            nows.append(sum(now) / len(now))
            # The test takes a difference to be as likely as its opposite, which needs equally many attempts.
            count = min(len(old), len(now))
            balanced.append((sum(now[:count]) - sum(old[:count])) / count)
    if not olds:
        return None
    differences = [now - old for old, now in zip(olds, nows, strict=True)]
    interval = stats.mean_interval(differences)
    if name == "pass_rate" and (padded := stats.mean_interval([*differences, 1, -1])):
        # One imagined flip each way, after Bonett and Price: seeing no flip does not make the change exactly 0.
        interval = max(-1.0, padded[0]), min(1.0, padded[1])
    return Change(
        math.fsum(olds) / len(olds), math.fsum(nows) / len(nows), interval, stats.sign_flip_p(balanced), len(olds)
    )


def _verdict(rate: Change, flips: list[Flip], recovered: set[str], is_settled: bool) -> tuple[Verdict, str]:
    moved = f"The pass rate went from {rate.base:.1%} to {rate.new:.1%}"
    is_significant = rate.p_value < ALPHA
    has_dropped = rate.difference < -1e-9
    if broken := [flip for flip in flips if flip.confirmed]:
        failures = min(flip.failures for flip in broken)
        return (
            "regressed",
            f"{_cases(len(broken))} passed every baseline attempt, and now failed {failures} times in a row.",
        )
    if is_significant and has_dropped:
        return "regressed", f"{moved}, which is more than chance explains (p = {rate.p_value:.2g})."
    if flips or (has_dropped and not is_settled):
        worse = f"{_cases(len(flips))} went from passing to failing" if flips else moved
        remedy = "To settle it, run the new agent with --baseline BASE, which tries only the flipped cases again."
        return "inconclusive", f"{worse}, but chance could explain it. {remedy}"
    if is_significant and rate.difference > 0:
        return "improved", f"{moved}, which is more than chance explains (p = {rate.p_value:.2g})."
    noise = f" {_cases(len(recovered))} flipped, and then passed on another attempt." if recovered else ""
    return "unchanged", f"No case broke, and the pass rate is within chance of the baseline's.{noise}"


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"
