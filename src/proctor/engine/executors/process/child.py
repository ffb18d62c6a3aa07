"""A supervised process: it loads the agent, runs the jobs that it is sent, and reports each at once."""

import contextlib
import faulthandler
import gc
import os
import pickle
import sys
import threading
import time
from collections import deque
from typing import Any

import msgspec

from ...._util import secrets
from ...._util.errors import ProctorError
from ...._util.values import describe_error, to_json
from ....model.result import CaseResult
from ....tracing.ambient import disable_langsmith_in_subprocesses
from ....tracing.remote import cleanup
from ...jobs import Job, JobQueue, Outcome
from ...loaded import LoadedRun
from ...pool import TICK, WorkerPool
from ...spec import RunSpec
from .messages import (
    Alive,
    Answered,
    Checked,
    Finished,
    InFixture,
    Loaded,
    Message,
    Refused,
    Retiring,
    Secrets,
    Started,
    ToolAskedFor,
    TornDown,
)

_TICKS_PER_HEARTBEAT = 10
_decode_jobs = msgspec.msgpack.Decoder(list[Job]).decode


class SupervisorPipe(JobQueue):
    """The connection to the supervisor, and the jobs that have come over it."""

    def __init__(self) -> None:
        # The agent keeps its standard streams, but they no longer lead to the supervisor.
        self._in = os.fdopen(os.dup(0), "rb")
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._lock = threading.RLock()
        self._waiting: deque[Job] = deque()
        self._taken: set[int] = set()
        self._is_retiring = False
        self._secrets_sent = secrets.known()
        self._start_sent = b""

    def receive(self) -> Any:
        try:
            return pickle.load(self._in)
        except EOFError:
            time.sleep(1)  # The supervisor is dead. The reaper needs this process alive to find its descendants.
            os._exit(1)
        except Exception as error:
            self.send(Refused(f"The agent's process cannot read what it was sent: {describe_error(error)}"))
            os._exit(1)

    def send(self, message: Message) -> None:
        line = to_json(message) + b"\n"
        with self._lock:
            if (known := secrets.known()) is not self._secrets_sent:
                self._secrets_sent = known
                line = msgspec.json.encode(Secrets(pickle.dumps(known))) + b"\n" + line
            try:
                self._out.write(line)
                self._out.flush()
            except OSError:
                self._is_retiring = True

    def add(self, jobs: list[Job]) -> None:
        self._waiting.extend(jobs)

    def drop_waiting(self) -> None:
        with self._lock:
            self._waiting.clear()

    def available(self) -> int:
        return 0 if self._is_retiring else len(self._waiting)

    def take(self) -> Job | None:
        with self._lock:
            if not self.available():
                return None
            job = self._waiting.popleft()
            self._taken.add(job.slot)
            return job

    def finish(self, job: Job, outcome: Outcome) -> None:
        outcome.result = outcome.result.storable()
        with self._lock:
            self._taken.discard(job.slot)
            self.send(Finished(job.slot, outcome))

    def on_answer(self, job: Job, unscored: CaseResult) -> None:
        # Among other jobs, an answer that took no call is quicker to get again than to send.
        if len(self._taken) == 1 or unscored.trace.spans:
            self.send(Answered(job.slot, unscored.storable()))

    def on_tool(self, job: Job) -> None:
        self.send(ToolAskedFor(job.slot))

    def on_fixture(self, job: Job, blame: str | None) -> None:
        self.send(InFixture(job.slot, blame))

    def on_start(self, job: Job, state: bytes) -> None:
        if state != self._start_sent:
            self._start_sent = state
            self.send(Started(job.slot, state.decode()))

    def on_abandoned_code(self) -> None:
        with self._lock:
            if not self._is_retiring:
                self._is_retiring = True
                self.send(Retiring(list(self._taken)))


def main() -> None:
    pipe = SupervisorPipe()
    faulthandler.enable()
    sys.path[:] = pipe.receive()
    spec, pool_size, known = pipe.receive()
    secrets.learn(known)
    try:
        _serve(pipe, spec, pool_size)
    except ProctorError as error:
        pipe.send(Refused(str(error)))
        os._exit(2)
    gc.unfreeze()  # Or files that the agent left open would not be flushed.


def _serve(pipe: SupervisorPipe, spec: RunSpec, pool_size: int) -> None:
    gc.disable()  # Imports make many objects and little garbage, so collecting during them is wasted time.
    if not spec.ambient_tracing:
        disable_langsmith_in_subprocesses()
    run = LoadedRun(spec)
    run.build()
    with contextlib.closing(run), run.running():
        pipe.send(Loaded(run.fingerprint(), run.checks_every_case()))
        while cases := pipe.receive():
            run.check(cases)
        pipe.send(Checked(run.info()))
        gc.freeze()  # What the imports made is never freed, so collections need not walk through it.
        gc.enable()
        _run_jobs(pipe, WorkerPool(run, pipe, pool_size), pool_size)


def _run_jobs(pipe: SupervisorPipe, pool: WorkerPool, pool_size: int) -> None:
    finished = threading.Event()
    worker = None
    if pool_size == 1 and not pool.uses_loop:
        # The thread that imported a sync agent also calls it, for the sake of things like SQLite connections.
        worker = pool.add_calling_thread()
    receiver, watchdog = (
        threading.Thread(target=target, args=(pipe, pool, finished), name="proctor-worker", daemon=True)
        for target in (_receive_jobs, _watch)
    )
    receiver.start()
    watchdog.start()
    if worker:
        worker.run(pool.work)
    receiver.join()
    _wait_for_workers(pool)


def _wait_for_workers(pool: WorkerPool) -> None:
    """A thread that is frozen by the exit keeps the agent's globals alive, and so its open files are never flushed."""
    for thread in threading.enumerate():
        if thread.name == "proctor-worker":
            thread.join(1)
    if pool.uses_loop:
        import asyncio

        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.001), pool.loop()).result()


def _receive_jobs(pipe: SupervisorPipe, pool: WorkerPool, finished: threading.Event) -> None:
    while jobs := pipe.receive():
        pipe.add(_decode_jobs(jobs) if isinstance(jobs, bytes) else jobs)
        pool.wake_workers()
    pipe.drop_waiting()
    finished.set()
    pool.shut_down()
    pool.wait_for_fixtures()
    cleanup.wait()
    pipe.send(TornDown())


def _watch(pipe: SupervisorPipe, pool: WorkerPool, finished: threading.Event) -> None:
    ticks = 0
    try:
        while not finished.wait(TICK):
            pool.tick()
            ticks += 1
            if ticks % _TICKS_PER_HEARTBEAT == 0:
                pipe.send(Alive(cleanup.is_needed))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(70)
