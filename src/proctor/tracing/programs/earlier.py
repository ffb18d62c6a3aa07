"""Finds programs that the agent did not start, but can give work to. They have no watcher."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from ..unseen import children
from ..unseen.earlier import input_of
from ..unseen.outside import Outside

if TYPE_CHECKING:
    from psutil import Process

_NOT_THE_AGENTS = ("proctor.engine.executors.process", "playwright.driver", ".resource_tracker")
"""Parts of a command: a child that runs cases, its reaper, a driver that reads whatever its browser sends, and what
cleans up after multiprocessing."""


def find_earlier_programs(outside: Outside) -> None:
    if sys.platform != "linux":
        return
    children.own.begin()
    if not children.has_children():  # Then psutil need not be imported.
        return
    import psutil

    judged = outside.judged_pids | {process.pid for _, process, _ in outside.programs}
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error, OSError):  # It has ended, or is another user's.
            if child.pid not in judged and (name := _name_if_doubtful(child, outside)):
                outside.earlier.add(child, name, is_piped=_has_input_from_here(child))


def name_new_child(pid: int, outside: Outside) -> str | None:
    """None if it raises no doubt. Otherwise later cases may give it work too."""
    import psutil

    try:
        child = psutil.Process(pid)
        if not child.cmdline():
            # The first process of a container is handed every orphan.
            return None if os.getpid() == 1 else children.ENDED
        if name := _name_if_doubtful(child, outside):
            outside.earlier.add(child, name, is_piped=_has_input_from_here(child), waits=False)
    except (psutil.Error, OSError):
        return children.ENDED
    return name


def _name_if_doubtful(child: "Process", outside: Outside) -> str | None:
    from .commands import CommandReader

    if "PROCTOR_WATCHER" in child.environ():
        return None
    words = child.cmdline()
    command = " ".join(words).replace(os.sep, ".")
    if any(part in command for part in _NOT_THE_AGENTS):
        return None
    reader = CommandReader(outside, os.environ, child.cwd(), can_watch=False)
    return next((program.name for program in reader.read(words, depth=1) if program.kind != "starter"), None)


def _has_input_from_here(child: "Process") -> bool:
    """Any other child has a file, or has inherited this process's own."""
    source = input_of(child.pid) or ""
    return source.startswith(("pipe:", "socket:", "/dev/pts/")) and source != input_of(os.getpid())
