"""The extra attempts that tell a case which broke from one which was unlucky."""

from collections.abc import Iterator

from ..analysis.compare import find_flips, has_clearly_dropped
from ..analysis.snapshot import snapshot
from ..engine.jobs import Job
from ..engine.spec import RunSpec
from ..model.case import TestCase
from ..model.comparison import Baseline
from ..store.results import ResultStore


def confirmation_rounds(
    baseline: Baseline, cases: list[TestCase], store: ResultStore, spec: RunSpec
) -> Iterator[list[Job]]:
    """Each round's jobs. Their results must be in `store` before the next round is asked for."""
    results = store.results()
    if all(result.passed for result in results):
        return
    new = snapshot(cases, results)
    if has_clearly_dropped(baseline, new):
        return
    by_id = {case.case_id: case for case in cases}
    while flips := [flip for flip in find_flips(baseline, new, store.confirmations) if not flip.confirmed]:
        yield [Job(slot, by_id[flip.case_id], flip.failures, confirmation=True) for slot, flip in enumerate(flips)]
