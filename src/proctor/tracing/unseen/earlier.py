"""Tells whether a program without a watcher has been used. One that has read nothing was given no work."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

Readings = dict["Process", int | None]
"""How many bytes each program and its descendants have read. None if that is unknown."""


class EarlierPrograms(dict["Process", str]):
    """With the name of each."""

    def take_readings(self) -> Readings:
        return {process: _bytes_read(process) for process in self.copy() if _is_alive(process)}

    def used_since(self, readings: Readings) -> str | None:
        for process, before in readings.items():
            if before is None or _bytes_read(process) != before:
                return self[process]
        return None


def _is_alive(process: "Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _bytes_read(process: "Process") -> int | None:
    import psutil

    try:
        return sum(each.io_counters().read_chars for each in (process, *process.children(recursive=True)))
    except (psutil.Error, AttributeError):  # Some kernels keep no such count.
        return None
