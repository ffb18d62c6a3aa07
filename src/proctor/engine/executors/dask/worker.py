"""What runs on a Dask worker: child processes of its own, and a scheduler for each batch."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct

from ...._util import secrets
from ...._util.errors import ProctorError
from ....model.case import TestCase
from ....model.report import Fingerprint
from ...guards import Guards
from ...jobs import Job, Outcome
from ...scheduler import Scheduler
from ...spec import LoadedInfo, RunSpec
from ..process.supervisor import ProcessExecutor

if TYPE_CHECKING:
    from distributed import Worker

_IDLE_SECONDS = 30.0


class WorkOrder(Struct):
    """All in one object, so that Dask does not look inside."""

    run_id: str
    spec: RunSpec
    cases: list[TestCase] = []
    jobs: list[Job] = []
    secrets: dict[str, str] = {}
    """The client's that are in the run's cases, for the worker to keep out of a recording."""


class Done(NamedTuple):
    outcomes: dict[int, Outcome]
    secrets: dict[str, str]
    """The worker's that are in the batch's cases, for the client to keep out of the run folder."""


def secrets_in(cases: Iterable[TestCase]) -> dict[str, str]:
    """Both sides have the cases, so no secret is sent that was not on its way already."""
    if not secrets.known():
        return {}
    return secrets.among(repr([msgspec.to_builtins(case.storable()) for case in cases]))


class _RunOnWorker:
    """One run's child processes on one worker. They stay between batches, until the run ends or is idle."""

    def __init__(self, spec: RunSpec) -> None:
        self.guards = Guards()
        self.executor = ProcessExecutor(spec, self.guards.halt)
        self.in_use = threading.Lock()
        self.idle_timer: threading.Timer | None = None

    def close(self) -> None:
        with self.in_use:
            self.executor.close()


_runs: dict[tuple[str, str], _RunOnWorker] = {}


def prepare(request: WorkOrder) -> tuple[LoadedInfo, Fingerprint] | ProctorError:
    try:
        with _using(request) as run:
            return run.executor.prepare(request.cases), run.executor.fingerprint()
    except ProctorError as error:  # Returned, since Dask would log it with a traceback.
        return error


def run_batch(request: WorkOrder) -> Done | ProctorError:
    outcomes: dict[int, Outcome] = {}

    def keep(job: Job, outcome: Outcome) -> None:
        outcomes[job.slot] = outcome

    try:
        with _using(request) as run:
            run.executor.run(Scheduler(iter(request.jobs), len(request.jobs), request.spec, run.guards, keep))
    except ProctorError as error:
        return error
    return Done(outcomes, secrets_in(job.case for job in request.jobs))


def close_run(run_id: str, dask_worker: "Worker") -> None:
    if run := _runs.pop((run_id, dask_worker.address), None):
        if run.in_use.locked():
            run.guards.abort("The run has ended.")
        run.close()


@contextlib.contextmanager
def _using(request: WorkOrder) -> Iterator[_RunOnWorker]:
    from distributed import get_worker

    secrets.learn(request.secrets)
    run = _runs.setdefault((request.run_id, get_worker().address), _RunOnWorker(request.spec))
    if run.idle_timer:
        run.idle_timer.cancel()
    try:
        with run.in_use:
            yield run
    finally:
        run.idle_timer = threading.Timer(_IDLE_SECONDS, run.close)
        run.idle_timer.daemon = True
        run.idle_timer.start()
