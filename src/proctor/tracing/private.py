"""What tracing needs of other libraries' internals. tests/test_private_names.py fails when one of them moves."""

import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

POOL_JOB = "multiprocessing.pool:Pool._check_running"
"""Every way to give a pool a job begins with this."""
FORK_EXEC = ("_posixsubprocess", "fork_exec")
"""multiprocessing and joblib start their processes with this."""
POLL = "_internal_poll"
"""The method of Popen that collects a child without going through the `os` module."""


def watch_traceable(run_helpers: Any, on_call: Callable[[Any, str], None]) -> None:
    """Report each call of a `@traceable` function, and its run's name. The SDK has no hook while tracing is off."""
    set_up = getattr(run_helpers, "_setup_run", None)
    if set_up is None:
        return

    def set_up_and_report(func: Any, container_input: Any, *args: Any, **kwargs: Any) -> Any:
        on_call(func, container_input.get("name") or getattr(func, "__name__", type(func).__name__))
        return set_up(func, container_input, *args, **kwargs)

    run_helpers._setup_run = set_up_and_report


def watch_queue(queue_class: Any, on_put: Callable[[object], None], on_get: Callable[[object], None]) -> None:
    """For the queues of `queue` and `asyncio`, whose public methods all end in these two."""
    put, get = queue_class._put, queue_class._get

    def report_and_put(queue: object, item: object) -> None:
        on_put(queue)
        put(queue, item)

    def report_and_get(queue: object) -> object:
        on_get(queue)
        return get(queue)

    queue_class._put, queue_class._get = report_and_put, report_and_get


def current_frame_of(thread_id: int) -> FrameType | None:
    return sys._current_frames().get(thread_id)


def close_waiting_callbacks() -> None:
    """For a handler that refuses a model call.

    LangChain has made a coroutine for every other handler by then, and Python would warn that it was never awaited.
    """
    frame: FrameType | None = sys._getframe()
    while frame and "non_inline_tasks" not in frame.f_code.co_varnames:
        frame = frame.f_back
    variables = frame.f_locals if frame else {}
    for task in (*variables.get("inline_tasks", ()), *variables.get("non_inline_tasks", ())):
        if inspect.iscoroutine(task) and inspect.getcoroutinestate(task) == inspect.CORO_CREATED:
            task.close()


def redirect_proxy_tracers(trace_api: Any, spare_tracer: Callable[[str], object]) -> None:
    """While no provider is set, OpenTelemetry's tracers do nothing. `spare_tracer` may give one for a scope."""
    usual = getattr(trace_api.ProxyTracer, "_tracer", None)
    if not isinstance(usual, property):
        return

    def choose(proxy: Any) -> object:
        tracer = usual.__get__(proxy)
        is_idle = isinstance(tracer, trace_api.NoOpTracer)
        return (is_idle and spare_tracer(proxy._instrumenting_module_name)) or tracer

    trace_api.ProxyTracer._tracer = property(choose)
