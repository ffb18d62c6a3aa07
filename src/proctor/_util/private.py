"""Everything that relies on CPython's internals. tests/test_private_names.py fails when one of them moves."""

import gc
import os
import sys
import threading
from collections.abc import Callable
from contextvars import Context
from types import CodeType, FrameType
from typing import Any

_GRACE_SECONDS = 1.0
_skips_hung_threads = False
_gc_switch = threading.Lock()


frame_above = sys._getframe
"""The frame that many calls out from the caller's."""


def has_default_executor(loop: object) -> bool:
    return getattr(loop, "_default_executor", True) is not None


def running_context(thread_id: int, switches_context: CodeType) -> Context | None:
    """The context of the callback that an event loop's thread is in, as seen from another thread.

    `switches_context` is a function that runs code in its own local `context`, without the loop's help.
    """
    from asyncio import Handle

    frame = _current_frame(thread_id)
    while frame:
        context = None
        if frame.f_code is switches_context:
            context = frame.f_locals.get("context")
        elif frame.f_code is Handle._run.__code__:
            context = getattr(frame.f_locals.get("self"), "_context", None)
        if isinstance(context, Context):
            return context
        frame = frame.f_back
    return None


def _current_frame(thread_id: int) -> FrameType | None:
    """Python 3.11 deadlocks if it collects garbage in here while another thread starts or ends."""
    with _gc_switch:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return sys._current_frames().get(thread_id)
        finally:
            if was_enabled:
                gc.enable()


def exit_despite_hung_pool_threads() -> None:
    """Python waits at exit for every thread of every ThreadPoolExecutor, even a daemon thread that hangs for good."""
    global _skips_hung_threads
    if _skips_hung_threads:
        return
    _skips_hung_threads = True
    import concurrent.futures.thread
    import time

    queues: Any = concurrent.futures.thread._threads_queues

    def forget_daemon_threads() -> None:
        """Threads that a worker of ours started are daemons. Each may finish its queue, but not for long."""
        daemons = {thread: queue for thread, queue in list(queues.items()) if thread.daemon}
        for queue in daemons.values():
            queue.put(None)
        vars(concurrent.futures.thread)["_shutdown"] = True
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in daemons:
            thread.join(max(0.0, deadline - time.monotonic()))
            queues.pop(thread, None)

    # Unlike atexit's, these run before the wait, and the last to be registered runs first.
    threading._register_atexit(forget_daemon_threads)  # type: ignore[attr-defined]


def watch_environment(on_set: Callable[[str, str], None]) -> None:
    """Hear of each later assignment to `os.environ`, which looks `os.putenv` up every time."""
    putenv = os.putenv

    def watched(name: Any, value: Any, /) -> None:
        putenv(name, value)
        on_set(os.fsdecode(name), os.fsdecode(value))

    os.putenv = watched


def watch_environment_reads(on_get: Callable[[str | None], None]) -> None:
    """Hear of each later look-up in `os.environ`, and with None of each listing of it."""
    environ: Any = type(os.environ)
    get, list_all = environ.__getitem__, environ.__iter__

    def watched_get(self: object, name: object) -> object:
        if isinstance(name, str):
            on_get(name)
        return get(self, name)

    def watched_listing(self: object) -> object:
        on_get(None)
        return list_all(self)

    environ.__getitem__, environ.__iter__ = watched_get, watched_listing
