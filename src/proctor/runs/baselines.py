"""Finds a new run's baseline, and checks that the two can be compared."""

from msgspec.structs import replace

from ..analysis.pairs import check_overlap
from ..config.suite import Suite
from ..model.case import TestCase
from ..model.comparison import METHOD, Baseline
from .last_good import find_last_good_run
from .report import RunLike, as_baseline, names_latest


def resolve_baseline(baseline: RunLike, suite: Suite, cases: list[TestCase], test: str | None = None) -> Baseline:
    """`test` is the marked pytest test that makes the run, if one does."""
    if isinstance(baseline, Baseline):  # The run has begun already, perhaps under an earlier method.
        return baseline
    if names_latest(baseline):
        baseline = find_last_good_run(suite, cases, test)
    return replace(as_baseline(baseline), method=METHOD)


def check_baseline(baseline: Baseline, suite: Suite, cases: list[TestCase]) -> None:
    """Raise ProctorError if a run of these cases could not be compared with it."""
    check_overlap(baseline, cases)
