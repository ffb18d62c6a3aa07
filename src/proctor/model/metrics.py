"""Figures of a whole run, which no single case has."""

from msgspec import Struct

from .result import CaseResult

CLASSIFICATION = "classification"
OVERALL = ("accuracy", "macro_f1", "macro_precision", "macro_recall")
BY_LABEL = ("precision", "recall", "f1")
"""Each is named as in `recall:spam`."""
NO_LABEL = "(no label)"
NO_ANSWER = "(no answer)"

Labelled = tuple[str, str]
"""An attempt's right label, and the one that it gave, or else NO_LABEL or NO_ANSWER."""
_COMPARISONS = frozenset(("exact", "fuzzy", "similarity", "numeric", "json", "choice"))


def is_left_to_metrics(result: CaseResult) -> bool:
    """Whether it passed, or only gave a wrong answer. A floor says nothing of a crash, a budget or a forbidden tool."""
    if result.passed:
        return True
    failed = {name for name, score in result.scores.items() if score.passed is False}
    return result.status == "failed" and result.error is None and failed <= _COMPARISONS


class Measurement(Struct, omit_defaults=True):
    """What one of the user's own functions made of a run."""

    value: float | None = None
    error: str | None = None
    """Why there is no value."""
    left_out: list[float] = []
    """The value without each group of cases in turn, from which a comparison gets its interval. Empty if unknown."""


class LabelFigures(Struct, gc=False):
    precision: float
    """0 for a label that was never given."""
    recall: float
    f1: float
    support: int
    """The attempts for which it is the right label."""


class Classification(Struct):
    labels: dict[str, LabelFigures]
    confusion: dict[str, dict[str, int]]
    """By the right label, how often each answer was given. Counts of 0 are left out."""
