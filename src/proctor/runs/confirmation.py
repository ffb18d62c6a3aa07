"""The extra attempts that tell a case which broke from one which was unlucky."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from ..analysis.compare import PairedRuns
from ..analysis.snapshot import is_replay_miss
from ..engine.jobs import Job
from ..engine.spec import RunSpec
from ..model.case import TestCase
from ..store.recording import Recording
from ..store.results import ResultStore


def confirmation_rounds(
    runs: PairedRuns, cases: list[TestCase], store: ResultStore, spec: RunSpec
) -> Iterator[list[Job]]:
    """Each round's jobs. Their results must be in `store` before the next round is asked for."""
    if not runs.suspects(store.confirmations):
        return
    by_id = {case.case_id: case for case in cases}
    calls_a_model = set()
    if spec.replay:
        calls_a_model = {result.case_id for result in store.results() if result.replayed}

    while suspects := runs.suspects(store.confirmations):
        done = Counter(result.case_id for result in store.confirmations)
        attempts = [(case_id, spec.repeats + done[case_id]) for case_id in suspects]
        if spec.replay:
            attempts = _replayable(attempts, spec.replay, calls_a_model, store)
        if not attempts:
            return
        yield [Job(slot, by_id[case_id], repeat, confirmation=True) for slot, (case_id, repeat) in enumerate(attempts)]


def _replayable(
    attempts: list[tuple[str, int]], path: str, calls_a_model: set[str], store: ResultStore
) -> list[tuple[str, int]]:
    """Those that would be new evidence. Replaying a failure that has been seen already would be none."""
    exhausted = {result.case_id for result in store.confirmations if is_replay_miss(result)}
    replayable = []
    with contextlib.closing(Recording(path, offline=True)) as recording:
        for case_id, repeat in attempts:
            if case_id in exhausted:
                continue
            if case_id not in calls_a_model or recording.has_attempt(case_id, repeat):
                replayable.append((case_id, repeat))
    return replayable
