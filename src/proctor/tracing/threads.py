"""Follows an attempt into the threads that its agent uses."""

import contextlib
import functools
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .._util.carry import carried
from .._util.import_hooks import when_imported
from .private import watch_queue
from .recorder import Recorder, Stop, current
from .unseen.callers import is_agents_own
from .unseen.signs import Signs


def install() -> None:
    _follow_threads(threading.Thread)
    when_imported("concurrent.futures.thread", _follow_pools)
    when_imported("asyncio.base_events", _follow_tasks)
    when_imported("asyncio", _follow_other_loops)
    when_imported("queue", _watch_queues)
    when_imported("asyncio.queues", _watch_queues)


def _follow_threads(thread_class: Any) -> None:
    start = thread_class.start

    @functools.wraps(start)
    def start_in_attempt(thread: Any) -> None:
        if (recorder := current.get()) and not thread.name.startswith("proctor-"):
            thread.run = carried(functools.partial(_run_until_stopped, thread.run))
            if is_agents_own() and not (recorder.outside and recorder.outside.is_harmless(thread.name)):
                recorder.source(Signs).leftovers.add_thread(thread)
        start(thread)

    thread_class.start = start_in_attempt


def _run_until_stopped(run: Callable[[], None]) -> None:
    """The result says why it was stopped, so Python need not print a traceback."""
    with contextlib.suppress(Stop):
        run()


def _follow_pools(module: ModuleType) -> None:
    submit = module.ThreadPoolExecutor.submit

    @functools.wraps(submit)
    def submit_in_attempt(pool: object, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        if (recorder := current.get()) is None:
            return submit(pool, function, *args, **kwargs)
        function = carried(function)
        token = current.set(None)  # A thread that the pool starts now will serve other cases too.
        try:
            job = submit(pool, function, *args, **kwargs)
        finally:
            current.reset(token)
        if is_agents_own():
            recorder.source(Signs).leftovers.add_job(job)
        return job

    module.ThreadPoolExecutor.submit = submit_in_attempt


def _follow_tasks(module: ModuleType) -> None:
    create_task = module.BaseEventLoop.create_task

    @functools.wraps(create_task)
    def create_task_in_attempt(*args: object, **kwargs: object) -> object:
        task = create_task(*args, **kwargs)
        if (recorder := current.get()) and is_agents_own():
            recorder.source(Signs).leftovers.add_task(task)
        return task

    module.BaseEventLoop.create_task = create_task_in_attempt


def _follow_other_loops(module: Any) -> None:
    """The loop's own thread makes the task, so its stack does not show who asked for it."""
    submit = module.run_coroutine_threadsafe

    @functools.wraps(submit)
    def submit_in_attempt(*args: object, **kwargs: object) -> object:
        job = submit(*args, **kwargs)
        if (recorder := current.get()) and is_agents_own():
            recorder.source(Signs).leftovers.add_job(job)
        return job

    module.run_coroutine_threadsafe = submit_in_attempt


class _Traffic:
    """Tells a queue of jobs, which several attempts fill, from a pool of things that each takes and gives back."""

    def __init__(self) -> None:
        self.is_shared = False
        self._givers: WeakSet[Recorder] = WeakSet()
        self._takers: WeakSet[Recorder] = WeakSet()
        self._has_giver = False

    def give(self, recorder: Recorder) -> None:
        if recorder not in self._takers and recorder not in self._givers:
            self.is_shared = self._has_giver
            self._has_giver = True
            self._givers.add(recorder)

    def take(self, recorder: Recorder) -> None:
        self._takers.add(recorder)


_traffic: "WeakKeyDictionary[object, _Traffic]" = WeakKeyDictionary()


def _watch_queues(module: ModuleType) -> None:
    for queue_class in (module.Queue, module.PriorityQueue):
        watch_queue(queue_class, _on_put, _on_get)


def _on_put(queue: object) -> None:
    if recorder := current.get():
        _traffic.setdefault(queue, _Traffic()).give(recorder)


def _on_get(queue: object) -> None:
    """A worker that one case started, and that takes other cases' jobs, must not put their calls in its trace."""
    if recorder := current.get():
        traffic = _traffic.setdefault(queue, _Traffic())
        traffic.take(recorder)
        if traffic.is_shared:
            current.set(None)
