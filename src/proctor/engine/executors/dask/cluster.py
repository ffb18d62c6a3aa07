"""Runs batches of cases on a Dask cluster. Each Dask worker supervises its own child processes."""

import contextlib
import logging
import math
import os
import threading
import uuid
from collections.abc import Callable, Sequence
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from ...._util import secrets
from ...._util.errors import ProctorError
from ...._util.values import describe_error
from ....model.case import TestCase
from ....model.report import Fingerprint
from ....model.result import NOTHING
from ...jobs import Job, Outcome
from ...scheduler import Scheduler
from ...spec import LoadedInfo, RunSpec
from ...verdict import lost, not_repeated, tool_may_have_run
from ..base import Executor
from ..process.supervisor import LOAD_TIMEOUT
from .worker import Done, WorkOrder, close_run, prepare, run_batch, secrets_in

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")

WAIT_FOR_WORKERS = 60.0
_BATCH_SECONDS = 1.0
_MAX_BATCH = 2000


class _Batch(NamedTuple):
    jobs: list[Job]
    future: "Future[Done | ProctorError]"
    sent_at: float


class DaskExecutor(Executor):
    _client: "Client"

    def __init__(self, spec: RunSpec, halt: threading.Event) -> None:
        self._spec = spec
        self._halt = halt
        self._run_id = uuid.uuid4().hex
        self._exit_stack = contextlib.ExitStack()
        self._batches: dict[str, _Batch] = {}
        """By worker, the one that it is running."""
        self._per_worker = 1
        self._batch_size = 1
        self._fingerprint = Fingerprint()
        self._secrets: dict[str, str] = {}
        self._uses_tools: bool | None = None
        """None until a batch has come back."""
        self._a_future_is_done = threading.Event()

    def prepare(self, cases: Sequence[TestCase]) -> LoadedInfo:
        workers = self._connect(self._spec.dask or "")
        self._per_worker = max(math.ceil(self._spec.concurrency / len(workers)), self._spec.processes or 1)
        self._batch_size = self._per_worker
        self._spec = replace(self._spec, concurrency=self._per_worker)
        self._secrets = secrets_in(cases)
        loading = {}
        for worker in workers:
            to_check = list(cases) if worker == workers[0] else []
            loading[worker] = self._submit(worker, prepare, WorkOrder(self._run_id, self._spec, cases=to_check))
        self._wait_until(
            lambda: all(each.done() for each in loading.values()), LOAD_TIMEOUT, "has not loaded the agent"
        )
        loaded = [_result(future, worker) for worker, future in loading.items()]
        info, self._fingerprint = loaded[0]
        return info

    def fingerprint(self) -> Fingerprint:
        return self._fingerprint

    def run(self, scheduler: Scheduler) -> None:
        scheduler.retries = 0  # The workers' own schedulers retry.
        last_seen = monotonic()
        while not (scheduler.done.is_set() or scheduler.is_halted):
            workers = self._workers()
            if workers:
                last_seen = monotonic()
            elif monotonic() - last_seen > WAIT_FOR_WORKERS:
                raise ProctorError(f"The Dask cluster has had no worker for {WAIT_FOR_WORKERS:g} s.")
            scheduler.capacity = self._per_worker * max(1, len(workers))
            self._collect(scheduler, workers)
            self._send_batches(scheduler, workers)
            if not scheduler.done.is_set():
                self._a_future_is_done.wait(0.2)
                self._a_future_is_done.clear()

    def close(self) -> None:
        self._exit_stack.close()

    def _connect(self, address: str) -> list[str]:
        try:
            from distributed import Client, LocalCluster
        except ImportError:
            raise ProctorError('Dask is not installed. Install Proctor with its extra: pip install ".[dask]"') from None
        target: object = address
        if address == "local":
            cluster = LocalCluster(
                n_workers=os.cpu_count(),
                threads_per_worker=1,
                processes=False,  # The agent runs in their child processes anyway.
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            target = self._exit_stack.enter_context(cluster)
        try:
            self._client = self._exit_stack.enter_context(Client(target, timeout=10, set_as_default=False))
        except (OSError, ValueError, TimeoutError) as error:
            raise ProctorError(f"Cannot use the Dask cluster at {address}: {describe_error(error)}") from None
        self._exit_stack.callback(self._close_on_workers)
        self._wait_until(lambda: bool(self._workers()), WAIT_FOR_WORKERS, "has no worker")
        return self._workers()

    def _close_on_workers(self) -> None:
        with contextlib.suppress(OSError, TimeoutError):
            self._client.run(close_run, self._run_id, on_error="ignore")

    def _wait_until(self, condition: Callable[[], bool], seconds: float, problem: str) -> None:
        deadline = monotonic() + seconds
        while not condition():
            if self._halt.wait(0.05) or monotonic() > deadline:
                raise ProctorError(f"The Dask cluster {problem} after {seconds:g} s. See its workers' logs.")

    def _workers(self) -> list[str]:
        try:
            return list(self._client.nthreads())
        except Exception as error:
            raise ProctorError(f"The Dask scheduler was lost: {describe_error(error)}") from None

    def _submit(self, worker: str, function: Callable[[WorkOrder], T], request: WorkOrder) -> "Future[T]":
        request.secrets = self._secrets
        future: Future[T] = self._client.submit(function, request, workers=[worker], pure=False)
        future.add_done_callback(lambda _: self._a_future_is_done.set())
        return future

    def _send_batches(self, scheduler: Scheduler, workers: list[str]) -> None:
        for worker in workers:
            if worker in self._batches:
                continue
            size = self._per_worker
            if scheduler.may_queue_ahead:
                size = max(size, min(self._batch_size, scheduler.waiting() // (2 * len(workers))))
            if jobs := scheduler.take_many(size, _MAX_BATCH * len(workers)):
                # This scheduler adds a job's earlier tries to its outcome, so the worker's must not add them too.
                bare = [replace(job, retries=0, reruns=0, wasted=NOTHING) for job in jobs]
                future = self._submit(worker, run_batch, WorkOrder(self._run_id, self._spec, jobs=bare))
                self._batches[worker] = _Batch(jobs, future, monotonic())

    def _collect(self, scheduler: Scheduler, workers: list[str]) -> None:
        for worker, batch in list(self._batches.items()):
            if worker not in workers:
                self._put_back(scheduler, worker)
            elif batch.future.done():
                self._finish(scheduler, worker)

    def _finish(self, scheduler: Scheduler, worker: str) -> None:
        from distributed import KilledWorker

        batch = self._batches[worker]
        try:
            outcomes, learned = _result(batch.future, worker, timeout=5)
        except TimeoutError:  # The worker may have died with the outcomes on it, which the next round will show.
            return
        except KilledWorker:
            self._put_back(scheduler, worker)
            return
        del self._batches[worker]
        secrets.learn(learned)
        self._uses_tools = self._uses_tools or any(tool_may_have_run(each.result) for each in outcomes.values())
        for job in batch.jobs:
            scheduler.finish(job, outcomes[job.slot])
        per_second = len(batch.jobs) / (monotonic() - batch.sent_at)
        self._batch_size = min(int(per_second * _BATCH_SECONDS), _MAX_BATCH)

    def _put_back(self, scheduler: Scheduler, worker: str) -> None:
        batch = self._batches.pop(worker)
        batch.future.cancel()
        is_safe = self._spec.tools_safe_to_repeat or self._uses_tools is False
        for job in batch.jobs:
            if is_safe or job.stored:
                scheduler.put_back(job, had_started=True)
            else:
                reason = not_repeated(f"The Dask worker {worker} was lost.")
                scheduler.finish(job, Outcome(lost(job, "error", reason, cause="crash")))


def _result(future: "Future[T | ProctorError]", worker: str, timeout: float | None = None) -> T:
    value = future.result(timeout)
    if isinstance(value, ProctorError):
        raise ProctorError(f"On the Dask worker {worker}: {value}")
    return value
