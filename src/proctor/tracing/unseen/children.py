"""Asks Linux about this process's children, to find those that no Python code has started.

A child that has ended leaves only its usage, which is added to a total when it is waited for. So the total is read
around each wait of Python's own, and any other change in it is the sign.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

if sys.platform == "linux":
    import resource

ENDED = "compiled-code"
"""Stands for the name of a program that has ended, which nothing tells."""
_LONGEST_START = 1.0

found: list[str] = []
"""The name of each. An attempt compares the length at its start and at its end."""


class Children:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """For a forked copy of this process too."""
        self._lock = threading.RLock()  # A finalizer may wait for a child.
        self._known: set[int] = set()
        self._faults: int | None = None
        self._starts = 0
        self._waits = 0

    def begin(self) -> None:
        """What has happened so far is no case's work."""
        with self._lock:
            self._known.update(children_of(os.getpid()) if has_children() else ())
            self._faults = _page_faults()

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Around a start by Python code, until `add`."""
        with self._lock:
            self._starts += 1
        try:
            yield
        finally:
            with self._lock:
                self._starts = max(0, self._starts - 1)

    def add(self, pid: int) -> None:
        with self._lock:
            self._known.add(pid)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a wait by Python code. Until it is over, nothing can be told."""
        with self._lock:
            self.count_ended()
            self._waits += 1
        try:
            yield
        finally:
            with self._lock:
                self.count_ended()
                self._waits -= 1

    def count_ended(self) -> None:
        with self._lock:
            if self._faults is None:
                return
            before, self._faults = self._faults, _page_faults()
            if before != self._faults and not self._waits:
                found.append(ENDED)

    def take_unknown(self) -> set[int]:
        """Those that have not been waited for. Each is given once."""
        if not (self._known or has_children()):
            return set()
        pids = children_of(os.getpid())
        deadline = time.monotonic() + _LONGEST_START
        while self._starts and not pids <= self._known and time.monotonic() < deadline:
            time.sleep(0.001)
        with self._lock:
            if self._waits or self._starts:  # It may be the shell of os.system, whose id is not told.
                return set()
            unknown = set(filter(_exists, pids - self._known))
            self._known = unknown | set(filter(_exists, self._known))
        return unknown


own = Children()


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def children_of(pid: int) -> set[int]:
    """psutil would read about every process on the machine."""
    pids: set[int] = set()
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file:
                pids.update(map(int, file.read().split()))
    return pids


def _exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def _page_faults() -> int:
    """Of the children that were waited for. No program starts without some, whereas its time may round to nothing."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
