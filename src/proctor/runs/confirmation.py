"""The extra attempts that tell a case which broke from one which was unlucky."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from ..analysis.compare import PairedRuns
from ..analysis.early_doubts import EarlyDoubts
from ..analysis.snapshot import is_replay_miss, snapshot
from ..engine.jobs import Job
from ..engine.spec import RunSpec
from ..model.case import TestCase
from ..model.result import CaseResult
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
            attempts = _replayable(attempts, spec.replay, calls_a_model, store.confirmations)
        if not attempts:
            return
        yield [Job(slot, by_id[case_id], repeat, confirmation=True) for slot, (case_id, repeat) in enumerate(attempts)]


def early_confirmations(
    doubts: EarlyDoubts, case: TestCase, results: list[CaseResult], confirmations: list[CaseResult], spec: RunSpec
) -> Iterator[Job]:
    """The jobs for a case that has just failed. Each one's result must be in `confirmations` before the next."""
    (record,) = snapshot([case], results, has_recording=bool(spec.record or spec.replay), outlines_passes=False)
    calls_a_model = {result.case_id for result in results if result.replayed}
    while doubts.needs_attempt(record, [result for result in confirmations if not is_replay_miss(result)]):
        repeat = spec.repeats + len(confirmations)
        if spec.replay and not _replayable([(case.case_id, repeat)], spec.replay, calls_a_model, confirmations):
            return
        yield Job(0, case, repeat, confirmation=True)


def _replayable(
    attempts: list[tuple[str, int]], path: str, calls_a_model: set[str], confirmations: Sequence[CaseResult]
) -> list[tuple[str, int]]:
    """Those that would be new evidence. Replaying a failure that has been seen already would be none."""
    exhausted = {result.case_id for result in confirmations if is_replay_miss(result)}
    replayable = []
    with contextlib.closing(Recording(path, offline=True)) as recording:
        for case_id, repeat in attempts:
            if case_id in exhausted:
                continue
            if case_id not in calls_a_model or recording.has_attempt(case_id, repeat):
                replayable.append((case_id, repeat))
    return replayable
