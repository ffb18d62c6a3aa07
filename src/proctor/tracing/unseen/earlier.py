"""Tells whether a program without a watcher has been used. One that has read nothing was given no work."""

import contextlib
import os
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

Readings = dict["Process", int | None]
"""How many bytes each program has read. None if that is unknown."""
_START_UP_SECONDS = 10
_BUSY = ("running", "disk-sleep")


class EarlierPrograms(dict["Process", str]):
    """With the name of each."""

    def take_readings(self) -> Readings:
        """Of those that are still running."""
        return {process: _bytes_read(process) for process in self.copy() if process.is_running() and input_of(process)}

    def used_since(self, readings: Readings) -> str | None:
        for process, before in readings.items():
            if before is None or _bytes_read(process) != before:
                return self[process]
        return None


def wait_for_start_up(process: "Process") -> None:
    """A program that is starting reads its own files, which would look like work for the first cases."""
    before = None
    while time.time() < process.create_time() + _START_UP_SECONDS:
        now = _bytes_read(process)
        if now is None or (now == before and all(each.status() not in _BUSY for each in _readers(process))):
            return
        before = now
        time.sleep(0.02)


def input_of(process: "Process") -> str | None:
    """Such as `pipe:[4711]`."""
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{process.pid}/fd/0")
    return None


def _readers(process: "Process") -> list["Process"]:
    """A launcher such as npx leaves its input to a child. Other children, such as a browser, may never be idle."""
    source = input_of(process)
    return [process, *(child for child in process.children(recursive=True) if input_of(child) == source)]


def _bytes_read(process: "Process") -> int | None:
    import psutil

    try:
        return sum(each.io_counters().read_chars for each in _readers(process))
    except (psutil.Error, AttributeError):  # Some kernels keep no such count.
        return None
