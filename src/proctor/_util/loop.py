"""The one long-lived event loop. Async clients belong to the loop that first used them, so every run shares it."""

import asyncio
import contextlib
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from .carry import carried
from .private import has_default_executor

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


class DaemonExecutor(ThreadPoolExecutor):
    """Has no cap, so sync tools never queue and look slow, and its threads never hold up the interpreter's exit."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        function = carried(fn)
        self._calls.put((future, lambda: function(*args, **kwargs)))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="proctor-call", daemon=True).start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        while self._idle.acquire(blocking=False):
            self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            future, function = call
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except StopIteration as error:  # An asyncio future refuses it, and would never finish.
                    future.set_exception(RuntimeError(f"StopIteration was raised: {error}"))
                except BaseException as error:
                    future.set_exception(error)
            del call, future, function
            self._idle.release()


executor = DaemonExecutor()


def shared_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            _loop.set_default_executor(executor)
            threading.Thread(target=_run_forever, args=(_loop,), name="proctor-loop", daemon=True).start()
        return _loop


def abandon_shared_loop() -> None:
    """For a loop that an agent has blocked for good."""
    global _loop
    _loop = None


def borrow_running_loop() -> asyncio.AbstractEventLoop:
    """The caller's loop, to which the agent's connections may be tied. An executor that it has is left in place."""
    loop = asyncio.get_running_loop()
    if not has_default_executor(loop):
        loop.set_default_executor(DaemonExecutor())
    return loop


async def run_beside_loop(work: Callable[[asyncio.AbstractEventLoop], T]) -> T:
    """Call blocking `work` on a thread, and lend it the running loop for its async parts."""
    loop = borrow_running_loop()
    return await loop.run_in_executor(executor, copy_context().run, work, loop)


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # A task that raises these ends run_forever too.
            loop.run_forever()


def _forget_threads() -> None:
    global executor
    abandon_shared_loop()
    executor = DaemonExecutor()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
