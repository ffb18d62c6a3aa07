"""Ends a process and all that it started.

Run as a script, it waits for its standard input to close, which happens even when the supervisor is killed outright.
"""

import contextlib
import os
import sys


def descendants_of(pid: int) -> list[int]:
    import psutil

    try:
        return [process.pid for process in psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        return []


def kill_tree(pid: int, descendants: list[int]) -> None:
    """The process group catches orphans, and the list of descendants catches those that left the group."""
    import signal

    if sys.platform == "win32":
        kills = [(os.kill, each, signal.SIGTERM) for each in (pid, *descendants)]
    else:
        kills = [(os.killpg, pid, signal.SIGKILL), *((os.kill, each, signal.SIGKILL) for each in descendants)]
    for kill, target, number in kills:
        with contextlib.suppress(OSError):
            kill(target, number)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    kill_tree(int(sys.argv[1]), descendants_of(int(sys.argv[1])))
