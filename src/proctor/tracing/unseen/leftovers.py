"""The threads, jobs and tasks that an agent's own code has started, and that may outlive its answer."""

import threading
import time
import traceback
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..private import current_frame_of

if TYPE_CHECKING:
    from asyncio import Task
    from concurrent.futures import Future

_GRACE = 0.25
"""Seconds for a thread to end after it has handed over its result."""
_HEARTBEAT_NAMES = {
    *("sleep", "wait", "is_set", "set", "time", "monotonic", "perf_counter", "datetime", "now", "range"),
    *("print", "append", "debug", "info", "touch", "stderr", "flush"),
}
"""What a thread may call that only shows that the process is alive."""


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

    def are_running(self) -> bool:
        if any(map(_is_task_working, tuple(self._tasks))):
            return True
        deadline = time.monotonic() + _GRACE
        while self._jobs or any(map(_is_thread_working, self._threads)):
            if time.monotonic() > deadline:
                return True
            time.sleep(0.001)
        return False


def _is_task_working(task: "Task[Any]") -> bool:
    awaited: Any = task.get_coro()
    while hasattr(getattr(awaited, "cr_await", None), "cr_code"):
        awaited = awaited.cr_await
    return not (task.done() or task.cancelling() or getattr(awaited, "__qualname__", "") == "Queue.get")


def _is_thread_working(thread: threading.Thread) -> bool:
    """One that waits for jobs is not. A call that it makes for a later case is a stray."""
    frame = current_frame_of(thread.ident or 0) if thread.is_alive() else None
    if frame is None:
        return False
    stack = {each.f_code.co_qualname for each, _ in traceback.walk_stack(frame)}
    is_loop = "BaseEventLoop.run_forever" in stack and "BaseEventLoop.run_until_complete" not in stack
    return not (is_loop or "Queue.get" in stack or "BaseServer.serve_forever" in stack or _is_heartbeat(thread, frame))


def _is_heartbeat(thread: threading.Thread, frame: FrameType) -> bool:
    """Whether it is a daemon whose own code names nothing that could do work."""
    frames = (each for each, _ in traceback.walk_stack(frame))
    own = [each for each in frames if not str(each.f_globals.get("__name__")).startswith(("threading", "proctor."))]
    if not thread.daemon or len(own) != 1:
        return False
    code, variables = own[0].f_code, own[0].f_globals
    other_names = [name for name in code.co_names if name not in _HEARTBEAT_NAMES]
    if not all(name in variables for name in other_names):
        return False
    values = [*own[0].f_locals.values(), *map(variables.get, other_names)]
    return not any(map(callable, values))
