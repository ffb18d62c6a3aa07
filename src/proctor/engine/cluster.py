"""Runs batches of cases on a Dask cluster. Each Dask worker supervises its own child processes."""

import contextlib
import itertools
import logging
import math
import os
import threading
import uuid
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ..model.case import TestCase
from ..model.errors import ProctorError
from ..model.result import NOTHING
from ..model.values import describe_error
from . import station
from .jobs import Executor, Job, Recipe
from .schedule import Schedule
from .supervisor import START_LIMIT

WAIT_FOR_WORKERS = 60.0
_BATCH_SECONDS = 1.0
_LARGEST_BATCH = 2000


class _Batch(Struct):
    jobs: list[Job]
    future: Any
    began: float


class Cluster(Executor):
    def __init__(self, recipe: Recipe, halt: threading.Event) -> None:
        self._recipe, self._halt = recipe, halt
        self._run_id = uuid.uuid4().hex
        self._exits = contextlib.ExitStack()
        self._client: Any = None
        self._batches: dict[str, _Batch] = {}
        self._size = self._share = 1
        self._news = threading.Event()

    def prepare(self, cases: Sequence[TestCase]) -> str:
        settings = self._recipe.settings
        workers = self._connect(settings.dask or "")
        self._size = self._share = max(math.ceil(settings.concurrency / len(workers)), settings.processes or 1)
        self._recipe = replace(self._recipe, settings=replace(settings, concurrency=self._share))
        loading = [
            self._submit(worker, station.prepare, [] if at else list(cases)) for at, worker in enumerate(workers)
        ]
        self._wait_until(lambda: all(future.done() for future in loading), START_LIMIT, "has not loaded the agent")
        names = [self._result(future, worker) for future, worker in zip(loading, workers, strict=True)]
        return str(names[0])

    def run(self, schedule: Schedule) -> None:
        schedule.retries = 0  # The workers' own schedules see to that.
        last_seen = monotonic()
        while not (schedule.done.is_set() or schedule.halted):
            workers = self._workers()
            if workers:
                last_seen = monotonic()
            elif monotonic() - last_seen > WAIT_FOR_WORKERS:
                raise ProctorError(f"The Dask cluster has had no worker for {WAIT_FOR_WORKERS:g} s.")
            schedule.capacity = self._share * max(1, len(workers))
            self._collect(schedule, workers)
            self._hand_out(schedule, workers)
            if not schedule.done.is_set():
                self._news.wait(0.2)
                self._news.clear()

    def close(self) -> None:
        with self._exits, contextlib.suppress(OSError, TimeoutError):
            if self._client:
                self._client.run(station.dismiss, self._run_id, on_error="ignore")

    def _connect(self, address: str) -> list[str]:
        try:
            from distributed import Client, LocalCluster
        except ImportError:
            raise ProctorError('Dask is not installed. Install Proctor with its extra: pip install ".[dask]"') from None
        target: Any = address
        if address == "local":  # Its workers can be threads, since the agent runs in their child processes.
            options: dict[str, Any] = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
            options |= {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.CRITICAL}
            cluster = LocalCluster(n_workers=os.cpu_count(), threads_per_worker=1, processes=False, **options)
            target = self._exits.enter_context(cluster)
        try:
            self._client = self._exits.enter_context(Client(target, timeout=10, set_as_default=False))
        except (OSError, ValueError, TimeoutError) as error:
            raise ProctorError(f"Cannot use the Dask cluster at {address}: {describe_error(error)}") from None
        self._wait_until(lambda: bool(self._workers()), WAIT_FOR_WORKERS, "has no worker")
        return self._workers()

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

    def _submit(self, worker: str, function: Any, items: list[Any]) -> Any:
        work = station.Work(self._run_id, self._recipe, items)  # In one object, so that Dask does not look inside.
        future = self._client.submit(function, work, workers=[worker], pure=False)
        future.add_done_callback(lambda _: self._news.set())
        return future

    def _result(self, future: Any, worker: str, timeout: float | None = None) -> Any:
        value = future.result(timeout)
        if isinstance(value, ProctorError):
            raise ProctorError(f"On the Dask worker {worker}: {value}")
        return value

    def _hand_out(self, schedule: Schedule, workers: list[str]) -> None:
        for worker in workers:
            if worker not in self._batches:
                size = max(self._share, min(self._size, schedule.waiting() // (2 * len(workers))))
                taking = iter(lambda: schedule.take(_LARGEST_BATCH * len(workers)), None)
                if jobs := list(itertools.islice(taking, size if schedule.is_smooth() else self._share)):
                    # What a job has been through is added here, when its outcome comes back.
                    bare = [replace(job, retries=0, reruns=0, wasted=NOTHING) for job in jobs]
                    self._batches[worker] = _Batch(jobs, self._submit(worker, station.run_batch, bare), monotonic())

    def _collect(self, schedule: Schedule, workers: list[str]) -> None:
        for worker, batch in list(self._batches.items()):
            outcomes = None
            if worker in workers:
                if not batch.future.done():
                    continue
                try:
                    outcomes = self._result(batch.future, worker, timeout=5)
                except TimeoutError:  # The worker may have died with the outcomes on it.
                    continue
                except Exception as error:
                    if type(error).__name__ != "KilledWorker":
                        raise
            del self._batches[worker]
            if outcomes is None:
                batch.future.cancel()
                for job in batch.jobs:
                    schedule.put_back(job, started=True)
                continue
            for job in batch.jobs:
                schedule.finish(job, outcomes[job.slot])
            pace = len(batch.jobs) / (monotonic() - batch.began)
            self._size = min(int(pace * _BATCH_SECONDS), _LARGEST_BATCH)
