"""The two kinds of worker. Each takes job after job, so nothing is set up per case.

A thread drives the same coroutine as a task does. It simply blocks wherever a task would be suspended.
"""

import threading
import types
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context
from inspect import isawaitable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ..model.result import CaseResult
from ..scorers.binding import BoundScorer
from .jobs import Job

if TYPE_CHECKING:
    from .crew import Crew

_QUICK_SECONDS = 0.001
_QUICK_CALLS = 50


class BaseWorker(ABC):
    passes_on: tuple[type[BaseException], ...] = (GeneratorExit,)

    def __init__(self, crew: "Crew") -> None:
        self.crew = crew
        self.context = crew.context

    def scoring(self, job: Job, draft: CaseResult) -> None:
        self.crew.source.scoring(job, draft)

    @abstractmethod
    async def call(self, context: Context, function: Callable[..., Any], *args: Any) -> Any: ...
    @abstractmethod
    async def wait(self, context: Context, awaitable: Awaitable[Any]) -> Any: ...
    @abstractmethod
    async def score(self, context: Context, scorer: BoundScorer, function: Callable[[], Any]) -> Any: ...
    @abstractmethod
    def start(self) -> None: ...
    @abstractmethod
    async def sleep(self) -> None: ...
    @abstractmethod
    def wake(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None:
        """Cancel whatever can be cancelled."""


class ThreadWorker(BaseWorker):
    def __init__(self, crew: "Crew") -> None:
        super().__init__(crew)
        self._gate = threading.Semaphore(0)
        self._cancel: Callable[[], object] | None = None

    def start(self) -> None:
        threading.Thread(target=self.work, name="proctor-worker", daemon=True).start()

    def work(self) -> None:
        for _ in self.crew.work(self).__await__():
            raise RuntimeError("An adapter awaited something other than its session's call or wait.")

    async def call(self, context: Context, function: Callable[..., Any], *args: Any) -> Any:
        result = context.run(function, *args)
        return await self.wait(context, result) if type(result) is not str and isawaitable(result) else result

    async def wait(self, context: Context, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        async def catching() -> tuple[Any, BaseException | None]:
            try:
                return await _within(context, awaitable), None
            except BaseException as error:
                return None, error

        future = asyncio.run_coroutine_threadsafe(catching(), self.crew.loop())
        self._cancel = future.cancel
        result, error = future.result()
        if error is not None:
            raise error
        return result

    async def score(self, context: Context, scorer: BoundScorer, function: Callable[[], Any]) -> Any:
        return await self.call(context, function)

    async def sleep(self) -> None:
        self._gate.acquire()

    def wake(self) -> None:
        self._gate.release()

    def abandon(self) -> None:
        if self._cancel:
            self._cancel()


class TaskWorker(BaseWorker):
    def __init__(self, crew: "Crew") -> None:
        import asyncio

        super().__init__(crew)
        self._loop = crew.loop()
        self._gate = asyncio.Semaphore(0)
        self._task: asyncio.Task[None] | None = None
        self._last_pause = perf_counter()

    def start(self) -> None:
        def create() -> None:
            self._task = self._loop.create_task(self.crew.work(self))

        self._soon(create)

    async def call(self, context: Context, function: Callable[..., Any], *args: Any) -> Any:
        from .. import loop

        result = await self._loop.run_in_executor(loop.executor, context.run, function, *args)
        return await self.wait(context, result) if isawaitable(result) else result

    async def wait(self, context: Context, awaitable: Awaitable[Any]) -> Any:
        if perf_counter() - self._last_pause > 0.005:  # An agent that never awaits must not starve the loop.
            await _pause()
            self._last_pause = perf_counter()
        return await _within(context, awaitable)

    async def score(self, context: Context, scorer: BoundScorer, function: Callable[[], Any]) -> Any:
        """A sync scorer gets a thread, lest it stall every case, until it has shown itself quicker than the hop."""
        if scorer.is_async:
            return await self.wait(context, function())
        quick_calls = self.crew.quick_calls

        def timed() -> Any:
            began = perf_counter()
            result = function()
            quick_calls[scorer] = quick_calls[scorer] + 1 if perf_counter() - began < _QUICK_SECONDS else 0
            return result

        if quick_calls[scorer] < _QUICK_CALLS:
            return await self.call(context, timed)
        result = context.run(timed)
        return await self.wait(context, result) if isawaitable(result) else result

    async def sleep(self) -> None:
        await self._gate.acquire()

    def wake(self) -> None:
        self._soon(self._gate.release)

    def abandon(self) -> None:
        self._soon(lambda: self._task and self._task.cancel())

    def _soon(self, callback: Callable[[], object]) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(callback)


@types.coroutine
def _pause() -> Generator[None, None, None]:
    yield


@types.coroutine
def _within(context: Context, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
    """Await in `context`. A task of its own would do the same, at several times the cost of a trivial case."""
    steps: Any = awaitable.__await__()
    resume, value = steps.send, None
    while True:
        try:
            waiting_on = context.run(resume, value)
        except StopIteration as done:
            return done.value
        try:
            resume, value = steps.send, (yield waiting_on)
        except BaseException as error:
            resume, value = steps.throw, error
