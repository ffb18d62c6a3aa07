"""Tells whether a program without a watcher has been used.

One with a pipe for its input was given no work if it has read nothing. Any other may get work in ways that leave no
count, such as from a database, so it must not have run at all. A server is judged as a service instead.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from .children import children_of

if TYPE_CHECKING:
    from psutil import Process

Readings = dict["Process", int | None]
"""How much each program has done. None if that is unknown."""
_START_UP_SECONDS = 10
_BUSY = ("running", "disk-sleep")


class _Program(NamedTuple):
    name: str
    is_piped: bool


class EarlierPrograms(dict["Process", _Program]):
    def add(self, process: "Process", name: str, *, is_piped: bool, waits: bool = True) -> None:
        if waits and process not in self:
            _wait_for_start_up(process, is_piped)
        if is_piped or not _is_server(process):
            self[process] = _Program(name, is_piped)

    def take_readings(self) -> Readings:
        """Of those that are still running."""
        return {
            process: _work_done(process.pid, program.is_piped)
            for process, program in self.copy().items()
            if process.is_running() and input_of(process.pid)
        }

    def used_since(self, readings: Readings) -> str | None:
        for process, before in readings.items():
            name, is_piped = self[process]
            has_worked = before is None or _work_done(process.pid, is_piped) != before
            if has_worked and (is_piped or not _is_server(process)):  # It may have begun to listen only now.
                return name
        return None


def input_of(pid: int) -> str | None:
    """Such as `pipe:[4711]`."""
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0")
    return None


def _wait_for_start_up(process: "Process", is_piped: bool) -> None:
    """A program that is starting reads its own files, which would look like work for the first cases."""
    import psutil

    before = None
    while time.time() < process.create_time() + _START_UP_SECONDS:
        pids = _workers(process.pid, is_piped)
        now = _bytes_read(pids)
        if now is None or (now == before and all(psutil.Process(pid).status() not in _BUSY for pid in pids)):
            return
        before = now
        time.sleep(0.02)


def _is_server(process: "Process") -> bool:
    import psutil

    for pid in _family(process.pid):
        with contextlib.suppress(psutil.Error):
            if any(each.status == psutil.CONN_LISTEN for each in psutil.Process(pid).net_connections()):
                return True
    return False


def _family(pid: int) -> Iterator[int]:
    yield pid
    for child in children_of(pid):
        yield from _family(child)


def _workers(pid: int, is_piped: bool) -> list[int]:
    """A launcher such as npx leaves its input to a child. Other children, such as a browser, may never be idle."""
    source = input_of(pid)
    return [each for each in _family(pid) if not is_piped or input_of(each) == source]


def _work_done(pid: int, is_piped: bool) -> int | None:
    pids = _workers(pid, is_piped)
    return _bytes_read(pids) if is_piped else _nanoseconds_run(pids)


def _bytes_read(pids: list[int]) -> int | None:
    import psutil

    try:
        return sum(psutil.Process(pid).io_counters().read_chars for pid in pids)
    except (psutil.Error, AttributeError):  # Some kernels keep no such count.
        return None


def _nanoseconds_run(pids: list[int]) -> int | None:
    """psutil's times move in steps of 10 ms, and a request takes less. These are the ids of clock_getcpuclockid."""
    try:
        return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids)
    except OSError:
        return None
