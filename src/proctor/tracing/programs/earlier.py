"""Finds programs that the agent did not start, but can give work to. They have no watcher.

Only one whose input is a pipe or the like counts. A server is asked through a socket, and is judged as a service.
"""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from ..unseen.earlier import input_of, wait_for_start_up
from ..unseen.outside import Outside

if TYPE_CHECKING:
    from psutil import Process

_NOT_THE_AGENTS = ("proctor.engine.executors.process", "playwright.driver")
"""Parts of a command: a child that runs cases, its reaper, and a driver that reads whatever its browser sends."""


def find_earlier_programs(outside: Outside) -> None:
    if sys.platform != "linux":
        return
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # With no child, psutil need not be imported.
        return
    import psutil

    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error, OSError):  # It has ended, or is another user's.
            if child.pid not in outside.judged_pids and (name := _name_if_doubtful(child, outside)):
                is_new = child not in outside.earlier
                outside.earlier[child] = name
                if is_new:
                    wait_for_start_up(child)


def _name_if_doubtful(child: "Process", outside: Outside) -> str | None:
    from .commands import CommandReader

    if not _has_input_from_here(child) or "PROCTOR_WATCHER" in child.environ():
        return None
    words = child.cmdline()
    command = " ".join(words).replace(os.sep, ".")
    if any(part in command for part in _NOT_THE_AGENTS):
        return None
    reader = CommandReader(outside, os.environ, child.cwd(), can_watch=False)
    return next((program.name for program in reader.read(words, depth=1) if program.kind != "starter"), None)


def _has_input_from_here(child: "Process") -> bool:
    """Any other child has a file, or has inherited this process's own."""
    source, parent = input_of(child) or "", child.parent()
    return source.startswith(("pipe:", "socket:", "/dev/pts/")) and source != (parent and input_of(parent))
