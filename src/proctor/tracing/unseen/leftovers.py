"""The threads, jobs and tasks that an agent's own code has started, and that may outlive its answer."""

import threading
import time
import traceback
from collections.abc import Container
from typing import TYPE_CHECKING, Any

from ..private import current_frame_of

if TYPE_CHECKING:
    from asyncio import Task
    from concurrent.futures import Future

_GRACE = 0.25
"""Seconds for a thread to end after it has handed over its result."""


class Leftovers:
    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._jobs: set[Future[Any]] = set()
        self._tasks: set[Task[Any]] = set()

    def add_thread(self, thread: threading.Thread) -> None:
        self._threads.append(thread)

    def add_job(self, job: "Future[Any]") -> None:
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)

    def add_task(self, task: "Task[Any]") -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def are_running(self, tools: Container[str]) -> bool:
        """`tools` are the names of the agent's."""
        if any(map(_is_task_working, tuple(self._tasks))):
            return True
        deadline = time.monotonic() + _GRACE
        while self._jobs or any(_is_thread_working(thread, tools) for thread in self._threads):
            if time.monotonic() > deadline:
                return True
            time.sleep(0.001)
        return False


def _is_task_working(task: "Task[Any]") -> bool:
    awaited: Any = task.get_coro()
    while hasattr(getattr(awaited, "cr_await", None), "cr_code"):
        awaited = awaited.cr_await
    return not (task.done() or task.cancelling() or getattr(awaited, "__qualname__", "") == "Queue.get")


def _is_thread_working(thread: threading.Thread, tools: Container[str]) -> bool:
    """One that waits for jobs is not. A call that it makes for a later case is a stray."""
    frame = current_frame_of(thread.ident or 0) if thread.is_alive() else None
    if frame is None:
        return False
    stack = {each.f_code.co_qualname for each, _ in traceback.walk_stack(frame)}
    is_loop = "BaseEventLoop.run_forever" in stack and "BaseEventLoop.run_until_complete" not in stack
    if is_loop or "Queue.get" in stack or "BaseServer.serve_forever" in stack:
        return False
    from .pollers import only_polls

    return not (thread.daemon and only_polls(frame, tools))
