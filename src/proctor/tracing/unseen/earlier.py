"""Tells whether a program without a watcher has been used. One that has read nothing was given no work."""

import contextlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

Readings = dict["Process", int | None]
"""How many bytes each program has read. None if that is unknown."""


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


def input_of(process: "Process") -> str | None:
    """Such as `pipe:[4711]`."""
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{process.pid}/fd/0")
    return None


def _bytes_read(process: "Process") -> int | None:
    """A launcher such as npx leaves its input to a child. Other children, such as a browser, may never be idle."""
    import psutil

    source = input_of(process)
    try:
        heirs = [child for child in process.children(recursive=True) if input_of(child) == source]
        return sum(each.io_counters().read_chars for each in (process, *heirs))
    except (psutil.Error, AttributeError):  # Some kernels keep no such count.
        return None
