"""Notices a program that compiled code starts, by telling the kernel's children from those that Python accounts for."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..._util.import_hooks import when_imported
from ..private import FORK_EXEC, POLL
from ..recorder import Recorder
from ..unseen import children
from ..unseen.outside import Outside, declare
from ..unseen.signs import Signs
from .earlier import name_new_child

SHORTEST_START_MS = 0.1
"""No program starts faster, so a shorter attempt is spared the system calls."""


def install() -> None:
    if sys.platform != "linux":
        return
    os.register_at_fork(after_in_child=children.own.forget)
    for name in ("fork", "forkpty", "posix_spawn", "posix_spawnp"):
        _wrap(os, name, _starting)
    for name in ("system", "wait", "wait3"):
        _wrap(os, name, _waiting)
    for name in ("waitpid", "wait4"):
        _wrap(os, name, _waiting_for_one)
    when_imported(FORK_EXEC[0], lambda module: _wrap(module, FORK_EXEC[1], _starting))
    when_imported("subprocess", _follow_popen)
    when_imported("psutil", lambda module: _wrap(module.Process, "wait", _waiting))


def note_compiled_starts(recorder: Recorder, outside: Outside, found_before: int) -> None:
    """The kernel does not tell who started a program, so it counts for every attempt that was running."""
    if sys.platform != "linux" or not recorder.sees_requests:
        return
    children.own.count_ended()
    for pid in children.own.take_unknown():
        if name := name_new_child(pid, outside):
            children.found.append(name)
    for name in children.found[found_before:]:
        if not outside.is_harmless(name, children.ENDED):
            program = "a program" if name == children.ENDED else f"the program {name}"
            reason = f"Compiled code started {program}, which Proctor cannot watch. {declare(name)}"
            recorder.source(Signs).unseen.append(reason)


def _wrap(owner: object, name: str, around: Callable[..., object]) -> None:
    if function := getattr(owner, name, None):

        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> object:
            return around(function, *args, **kwargs)

        setattr(owner, name, call)


def _follow_popen(module: ModuleType) -> None:
    _wrap(module.Popen, "__init__", _opening)
    _wrap(module.Popen, POLL, _waiting)


def _opening(start: Callable[..., None], process: Any, /, *args: object, **kwargs: object) -> None:
    with children.own.starting():
        start(process, *args, **kwargs)
        children.own.add(process.pid)


def _starting(start: Callable[..., Any], /, *args: object, **kwargs: object) -> object:
    with children.own.starting():
        started = start(*args, **kwargs)
        children.own.add(started[0] if isinstance(started, tuple) else started)
    return started


def _waiting(wait: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    with children.own.waiting():
        return wait(*args, **kwargs)


def _waiting_for_one(wait: Callable[..., object], pid: int, options: int) -> object:
    """Most of the wait is done without collecting the child, so that others can be told from it meanwhile."""
    if pid > 0 and not options:
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return _waiting(wait, pid, options)
