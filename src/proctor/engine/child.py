"""A supervised process: it loads the agent, runs the jobs that it is sent, and reports each at once."""

import faulthandler
import gc
import os
import pickle
import sys
import threading
import time
from collections import deque
from typing import Any, BinaryIO

from ..model.errors import ProctorError
from ..model.result import CaseResult
from ..model.values import describe_error, to_json
from ..tracing.hook import silence_langsmith_everywhere
from .crew import TICK, Crew
from .jobs import Job, Outcome, Recipe
from .messages import Alive, Answered, Checked, Finished, Loaded, Message, Refused, Retiring
from .plan import Plan

_TICKS_PER_SIGN_OF_LIFE = 10


class Pipe:
    """The supervisor as a crew's source."""

    def __init__(self) -> None:
        # The agent keeps its standard streams, but they no longer lead to the supervisor.
        self._in: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._out: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._lock = threading.RLock()
        self._waiting: deque[Job] = deque()
        self._taken: set[int] = set()
        self.is_retiring = False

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
            try:
                self._out.write(line)
                self._out.flush()
            except OSError:
                self.is_retiring = True

    def add(self, jobs: list[Job]) -> None:
        self._waiting.extend(jobs)

    def room(self) -> int:
        return 0 if self.is_retiring else len(self._waiting)

    def take(self) -> Job | None:
        with self._lock:
            if not self.room():
                return None
            job = self._waiting.popleft()
            self._taken.add(job.slot)
            return job

    def scoring(self, job: Job, draft: CaseResult) -> None:
        if len(self._taken) == 1:  # In company it would be run again anyway.
            self.send(Answered(job.slot, draft.storable()))

    def finish(self, job: Job, outcome: Outcome) -> None:
        outcome.result = outcome.result.storable()
        with self._lock:
            self._taken.discard(job.slot)
            self.send(Finished(job.slot, outcome))

    def strayed(self) -> None:
        with self._lock:
            if not self.is_retiring:
                self.is_retiring = True
                self.send(Retiring(list(self._taken)))


def main() -> None:
    pipe = Pipe()
    faulthandler.enable()
    sys.path[:] = pipe.receive()
    recipe, size = pipe.receive()
    try:
        _serve(pipe, recipe, size)
    except ProctorError as error:
        pipe.send(Refused(str(error)))
        os._exit(2)
    gc.unfreeze()  # Or files that the agent left open would not be flushed.


def _serve(pipe: Pipe, recipe: Recipe, size: int) -> None:
    gc.disable()  # Imports make many objects and little garbage, so collecting during them is wasted time.
    plan = Plan(recipe)
    if not recipe.settings.ambient_tracing:
        silence_langsmith_everywhere()
    with plan.active():
        pipe.send(Loaded(plan.agent.name if plan.agent else "", plan.checks_every_case()))
        while cases := pipe.receive():
            plan.check(cases)
        pipe.send(Checked())
        gc.freeze()  # What the imports made is here to stay, so collections need not walk through it.
        gc.enable()
        crew = Crew(plan, pipe, size)
        finished = threading.Event()
        # The thread that imported a sync agent also calls it, for the sake of things like SQLite connections.
        worker = crew.enlist_this_thread() if size == 1 and not crew.uses_loop else None
        for target in (_listen, _watch):
            threading.Thread(target=target, args=(pipe, crew, finished), name="proctor-worker", daemon=True).start()
        if worker:
            worker.work()
        finished.wait()
        _wait_for_workers(crew)


def _wait_for_workers(crew: Crew) -> None:
    """A thread that is frozen by the exit keeps the agent's globals alive, and so its open files are never flushed."""
    for thread in threading.enumerate():
        if thread.name == "proctor-worker":
            thread.join(1)
    if crew.uses_loop:
        import asyncio

        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.001), crew.loop()).result()


def _listen(pipe: Pipe, crew: Crew, finished: threading.Event) -> None:
    while jobs := pipe.receive():
        pipe.add(jobs)
        crew.rouse()
    finished.set()
    crew.disband()


def _watch(pipe: Pipe, crew: Crew, finished: threading.Event) -> None:
    ticks = 0
    try:
        while not finished.wait(TICK):
            crew.tick()
            if (ticks := ticks + 1) % _TICKS_PER_SIGN_OF_LIFE == 0:
                pipe.send(Alive())
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(70)
