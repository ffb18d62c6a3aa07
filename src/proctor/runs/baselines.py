"""Finds a new run's baseline."""

from msgspec.structs import replace

from ..config.suite import Suite
from ..model.case import TestCase
from ..model.comparison import METHOD, Baseline
from ..store.latest import names_latest
from .last_good import find_last_good_run
from .report import RunLike, as_baseline


def resolve_baseline(baseline: RunLike, suite: Suite, cases: list[TestCase], test: str | None = None) -> Baseline:
    """`test` is the marked pytest test that makes the run, if one does."""
    if isinstance(baseline, Baseline):  # The run has begun already, perhaps under an earlier method.
        return baseline
    if names_latest(baseline):
        baseline = find_last_good_run(suite, cases, test)
    return replace(as_baseline(baseline), method=METHOD)
