"""The two kinds of worker, which run users' code. Each takes job after job, so nothing is set up per case.

A thread drives the same coroutine as a task does. It simply blocks wherever a task would be suspended.
"""

import threading
import types
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import Context
from inspect import isawaitable
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Work = Callable[["Worker"], Coroutine[None, None, None]]
GetLoop = Callable[[], "asyncio.AbstractEventLoop"]

_YIELD_EVERY_SECONDS = 0.005


class Worker(ABC):
    propagated: tuple[type[BaseException], ...] = (GeneratorExit,)
    """Exceptions that are meant for the run, and are not the agent's or a scorer's failure."""

    def __init__(self, context: Context) -> None:
        self.context = context
        """What every attempt's context starts as."""

    @abstractmethod
    def start(self, work: Work) -> None:
        """Begin `work(self)` in the background."""

    @abstractmethod
    async def call(self, context: Context, function: Callable[..., T], *args: object) -> T:
        """Run blocking code in `context`. A result that is awaitable is awaited too."""

    @abstractmethod
    def wait(self, context: Context, awaitable: Awaitable[T]) -> Awaitable[T]:
        """Await async code in `context`."""

    @abstractmethod
    async def sleep(self) -> None:
        """Wait for `wake`."""

    @abstractmethod
    def wake(self) -> None: ...

    @abstractmethod
    def cancel(self) -> None:
        """Cancel whatever can be cancelled."""


class ThreadWorker(Worker):
    def __init__(self, context: Context, get_loop: GetLoop) -> None:
        super().__init__(context)
        self._get_loop = get_loop
        self._wake_ups = threading.Semaphore(0)
        self._cancel: Callable[[], object] | None = None

    def start(self, work: Work) -> None:
        threading.Thread(target=self.run, args=(work,), name="proctor-worker", daemon=True).start()

    def run(self, work: Work) -> None:
        """Do `work(self)` on the calling thread."""
        for _ in work(self).__await__():
            raise RuntimeError("An adapter awaited something other than its session's call or wait.")

    async def call(self, context: Context, function: Callable[..., T], *args: object) -> T:
        result = context.run(function, *args)
        if type(result) is not str and isawaitable(result):  # The first test is only for speed.
            return cast(T, await self.wait(context, result))
        return result

    async def wait(self, context: Context, awaitable: Awaitable[T]) -> T:
        import asyncio

        errors = []

        async def catching() -> T | None:
            # Raised in a task, SystemExit and KeyboardInterrupt would stop the loop that other cases share.
            try:
                return await await_in(context, awaitable)
            except BaseException as error:
                errors.append(error)
                return None

        future = asyncio.run_coroutine_threadsafe(catching(), self._get_loop())
        self._cancel = future.cancel
        result = future.result()
        if errors:
            raise errors[0]
        return cast(T, result)

    async def sleep(self) -> None:
        self._wake_ups.acquire()

    def wake(self) -> None:
        self._wake_ups.release()

    def cancel(self) -> None:
        if self._cancel:
            self._cancel()


class TaskWorker(Worker):
    def __init__(self, context: Context, loop: "asyncio.AbstractEventLoop") -> None:
        import asyncio

        super().__init__(context)
        self._loop = loop
        self._wake_ups = asyncio.Semaphore(0)
        self._task: asyncio.Task[None] | None = None
        self._last_yield = perf_counter()

    def start(self, work: Work) -> None:
        def create_task() -> None:
            self._task = self._loop.create_task(work(self))

        self._call_soon(create_task)

    async def call(self, context: Context, function: Callable[..., T], *args: object) -> T:
        from .._util import loop

        result = await self._loop.run_in_executor(loop.executor, context.run, function, *args)
        if isawaitable(result):
            return cast(T, await self.wait(context, result))
        return result

    def wait(self, context: Context, awaitable: Awaitable[T]) -> Awaitable[T]:
        now = perf_counter()
        should_yield = now - self._last_yield > _YIELD_EVERY_SECONDS  # An agent that never awaits starves the loop.
        if should_yield:
            self._last_yield = now
        return await_in(context, awaitable, should_yield)

    async def sleep(self) -> None:
        await self._wake_ups.acquire()

    def wake(self) -> None:
        self._call_soon(self._wake_ups.release)

    def cancel(self) -> None:
        self._call_soon(lambda: self._task and self._task.cancel())

    def _call_soon(self, callback: Callable[[], object]) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(callback)


@types.coroutine
def await_in(context: Context, awaitable: Awaitable[T], yield_first: bool = False) -> Generator[object, object, T]:
    """Await in `context`. A task of its own would do the same, at several times the cost of a trivial case."""
    if yield_first:
        yield None
    steps = awaitable.__await__()
    resume: Callable[[Any], object] = steps.send
    value: object = None
    while True:
        try:
            waiting_on = context.run(resume, value)
        except StopIteration as done:
            result: T = done.value
            return result
        try:
            value = yield waiting_on
            resume = steps.send
        except BaseException as error:
            value = error
            resume = steps.throw
