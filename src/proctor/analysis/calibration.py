"""How far a scorer agrees with labels."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from .stats import wilson


class Labelled(Struct):
    case_id: str
    label: bool
    passed: bool
    score: float | None
    """None when the scorer failed."""
    reason: str = ""
    repeat: int = 0
    """Which attempt of a run it is, counted from 0."""


class Rate(Struct):
    """`value` is None when there is nothing to count. The interval is Wilson's, at 95%."""

    count: int
    total: int
    value: float | None
    interval: tuple[float, float]

    @classmethod
    def of(cls, count: int, total: int) -> "Rate":
        return cls(count, total, count / total if total else None, wilson(count / (total or 1), total))


class Calibration(Struct):
    """A good answer that could not be scored is a false fail. A bad one is left out, since it was not caught."""

    true_pass: int
    false_pass: int
    false_fail: int
    true_fail: int
    agreement: Rate
    kappa: float | None
    """Cohen's. None when the labels and the verdicts are all of one kind."""
    false_pass_rate: Rate
    """Of the answers labelled as bad, those that the scorer passed."""
    false_fail_rate: Rate
    """Of the answers labelled as good, those that the scorer failed."""
    best_threshold: float | None
    """The score from which to pass, for the highest kappa on these same answers."""
    best_kappa: float | None
    disagreements: list[Labelled]
    unscored: list[Labelled]
    notes: list[str] = []
    """What was measured, and which labels were left out."""


def kappa(true_pass: int, false_pass: int, false_fail: int, true_fail: int) -> float | None:
    passed, failed = true_pass + false_pass, false_fail + true_fail
    good, bad = true_pass + false_fail, false_pass + true_fail
    by_chance = passed * bad + failed * good
    return 2 * (true_pass * true_fail - false_pass * false_fail) / by_chance if by_chance else None


def calibration(given: Sequence[Labelled]) -> Calibration:
    answers = [each for each in given if each.label or each.score is not None]
    good = sum(each.label for each in answers)
    bad = len(answers) - good
    true_pass = sum(each.passed and each.label for each in answers)
    false_pass = sum(each.passed and not each.label for each in answers)
    false_fail, true_fail = good - true_pass, bad - false_pass
    matrix = true_pass, false_pass, false_fail, true_fail
    best_kappa, best_threshold = _best_threshold(answers, good, bad)
    return Calibration(
        *matrix,
        agreement=Rate.of(true_pass + true_fail, len(answers)),
        kappa=kappa(*matrix),
        false_pass_rate=Rate.of(false_pass, bad),
        false_fail_rate=Rate.of(false_fail, good),
        best_threshold=best_threshold,
        best_kappa=best_kappa,
        disagreements=[each for each in answers if each.passed != each.label],
        unscored=[each for each in given if each.score is None],
    )


def _best_threshold(answers: Sequence[Labelled], good: int, bad: int) -> tuple[float | None, float | None]:
    """Ties go to the stricter threshold."""
    scored = sorted(((each.score, each.label) for each in answers if each.score is not None), reverse=True)
    candidates = []
    true_pass = false_pass = 0
    for score, group in groupby(scored, lambda pair: pair[0]):
        for _, label in group:
            true_pass, false_pass = true_pass + label, false_pass + (not label)
        if (value := kappa(true_pass, false_pass, good - true_pass, bad - false_pass)) is not None:
            candidates.append((value, score))
    return max(candidates) if candidates and good and bad else (None, None)
