"""Finds a new run's baseline, and checks that the two can be compared."""

from ..analysis.compare import check_overlap
from ..config.suite import Suite
from ..model.case import TestCase
from ..model.comparison import Baseline
from .report import RunLike, as_baseline


def resolve_baseline(baseline: RunLike, suite: Suite, cases: list[TestCase]) -> Baseline:
    return as_baseline(baseline)


def check_baseline(baseline: Baseline, suite: Suite, cases: list[TestCase]) -> None:
    """Raise ProctorError if a run of these cases could not be compared with it."""
    check_overlap(baseline, ((case.case_id, case.digest()) for case in cases))
