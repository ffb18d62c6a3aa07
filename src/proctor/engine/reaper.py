"""Ends a process and all that it started.

Run as a script, it waits for its standard input to close, which happens even when the supervisor is killed outright.
"""

import contextlib
import os
import sys


def family_of(pid: int) -> list[int]:
    import psutil

    try:
        return [process.pid for process in psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        return []


def end(pid: int, family: list[int]) -> None:
    """The group holds orphans, which are no longer family; family holds those that left the group."""
    import signal

    if sys.platform == "win32":
        kills = [(os.kill, each, signal.SIGTERM) for each in (pid, *family)]
    else:
        kills = [(os.killpg, pid, signal.SIGKILL), *((os.kill, each, signal.SIGKILL) for each in family)]
    for kill, target, number in kills:
        with contextlib.suppress(OSError):
            kill(target, number)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    end(int(sys.argv[1]), family_of(int(sys.argv[1])))
