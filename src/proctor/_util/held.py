"""Keeps an async context manager open on an event loop, for code on other threads."""

import asyncio
import atexit
import contextlib
import os
import sys
import threading
from concurrent.futures import Future
from typing import Generic, TypeVar

from .errors import ProctorError
from .values import describe_error

T = TypeVar("T")

_CLOSE_SECONDS = 4.0
"""A supervised process is given little more than this to exit."""


class Held(Generic[T]):
    """One task enters and leaves it, as anyio's task groups require. It is closed at exit, or when its loop ends."""

    def __init__(self, manager: contextlib.AbstractAsyncContextManager[T], loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._folder = os.getcwd()
        self._value: Future[T] = Future()
        self._closed = threading.Event()
        self._task = asyncio.run_coroutine_threadsafe(self._hold(manager), loop)
        atexit.register(self.close)

    def wait(self, seconds: float) -> T:
        """What entering it gave."""
        with contextlib.suppress(TimeoutError):
            self._value.exception(seconds)
        if not self._value.done():
            raise ProctorError(f"it did not finish within {seconds:g} s.")
        return self._value.result()

    def is_open_on(self, loop: asyncio.AbstractEventLoop) -> bool:
        return loop is self._loop and not self._closed.is_set()

    def release(self) -> None:
        """Begin to close it."""
        if not self._loop.is_closed():
            self._task.cancel()

    def close(self) -> None:
        """In the working directory in which it was opened."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                stack.enter_context(contextlib.chdir(self._folder))
            self.release()
            if self._loop.is_running():
                self._closed.wait(_CLOSE_SECONDS)

    async def _hold(self, manager: contextlib.AbstractAsyncContextManager[T]) -> None:
        try:
            async with manager as value:
                self._value.set_result(value)
                await _until_cancelled()
        except BaseException as error:
            if not self._value.done():
                self._value.set_exception(error)
            elif isinstance(error, Exception):
                print(f"Closing the agent failed: {describe_error(error)}", file=sys.stderr)
        finally:
            self._closed.set()
            atexit.unregister(self.close)


async def _until_cancelled() -> None:
    """Returns as usual, so that the code after a bare `yield` runs too."""
    try:
        await asyncio.Future()
    except asyncio.CancelledError:
        if task := asyncio.current_task():
            task.uncancel()
