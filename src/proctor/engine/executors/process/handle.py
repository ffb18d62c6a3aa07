"""The supervisor's handle on one child process."""

import contextlib
import pickle
import queue
import signal
import threading
from io import BufferedReader
from time import monotonic, sleep
from typing import cast

import msgspec

from ...._util.errors import ProctorError
from ...._util.values import describe_error
from ....model.result import CaseResult
from ...jobs import Job, Unfinished
from . import reaper
from .launch import launch

_BUSY_PREFETCH = 100
_EXIT_SECONDS = 5.0

Inbox = queue.SimpleQueue[tuple["ChildHandle", bytes]]
"""Whole lines from any child. Empty bytes mean that its pipe has closed."""


def pack_jobs(jobs: list[Job]) -> bytes:
    """A child reads cases of plain text four times as fast from MessagePack as from a pickle."""
    if all(job.stored is None and job.follows is None and job.case.storable() is job.case for job in jobs):
        with contextlib.suppress(TypeError, ValueError):  # Such as a lone surrogate.
            return pickle.dumps(msgspec.msgpack.encode(jobs))
    return pack(jobs)


def pack(value: object) -> bytes:
    """Lambdas, and whatever the main script defines, cannot be imported by a child. They travel by value."""
    with contextlib.suppress(Exception):
        packed = pickle.dumps(value)
        if b"__main__" not in packed:
            return packed
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise ProctorError(
            f"The agent, a scorer or a case cannot be sent to another process ({describe_error(error)}). "
            'Name agents and scorers as "module:attr", or run with processes=0.'
        ) from None


class ChildHandle:
    """Threads do its reading and writing, so that a child which hangs never blocks the supervisor."""

    def __init__(self, inbox: Inbox) -> None:
        self.jobs: dict[int, Job] = {}
        """Sent and not finished, by slot, in the order in which it takes them."""
        self.unscored: dict[int, CaseResult] = {}
        """The answers that it is scoring, by slot."""
        self.ran_tools: set[int] = set()
        """The slots of the jobs that may have run a tool."""
        self.in_fixture: dict[int, str] = {}
        """By slot, for the jobs whose fixture's code is running: what to report if the process dies."""
        self.last_start: Unfinished | None = None
        """What its latest fixture began with."""
        self.last_heard = monotonic()
        self.is_ready = False
        self.is_retiring = False
        self.is_hung = False
        self.is_tearing_down = False
        self.has_used_server = False
        self.finished_since_check = 0
        self.prefetch = 0
        """How many jobs it is sent beyond those that it can run at once."""
        self._process, self._reaper = launch()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._is_killed = False
        self._descendants: list[int] | None = None
        threading.Thread(target=self._read, args=(inbox,), name="proctor-read", daemon=True).start()
        threading.Thread(target=self._write, name="proctor-write", daemon=True).start()

    def send(self, packed: bytes) -> None:
        self._outbox.put(packed)

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def describe_exit(self) -> str:
        code = self._process.returncode
        if code >= 0:
            return f"exited with code {code}"
        if -code in set(signal.Signals):
            return f"was killed by {signal.Signals(-code).name}"
        return f"got signal {-code}"

    def ask_to_exit(self) -> None:
        self.expect_exit()
        self.send(pack(None))

    def expect_exit(self) -> None:
        """`kill` then gives it time to exit by itself, which flushes its files and keeps its own exit code."""
        if self._descendants is None:  # They cannot be found once it has gone.
            self._descendants = reaper.descendants_of(self._process.pid)

    def kill(self) -> None:
        """End it and all that it started."""
        if self._is_killed:
            return
        self._is_killed = True
        if self._descendants is None:
            self._descendants = reaper.descendants_of(self._process.pid)
        else:
            exited = threading.Thread(target=self._process.wait, daemon=True)  # wait(timeout) polls, and that is slow.
            exited.start()
            exited.join(_EXIT_SECONDS)
        reaper.kill_tree(self._process.pid, self._descendants)
        self._process.wait()
        self._outbox.put(b"")
        with self._reaper:
            self._reaper.kill()

    def _read(self, inbox: Inbox) -> None:
        unfinished = bytearray()
        with cast(BufferedReader, self._process.stdout) as pipe:
            while chunk := pipe.read1(1 << 20):
                self.last_heard = monotonic()
                lines, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    inbox.put((self, bytes(unfinished) + lines))
                    unfinished.clear()
                unfinished += rest
                if self.prefetch > _BUSY_PREFETCH:  # Waking this thread for each result would slow the child down.
                    sleep(0.001)
        inbox.put((self, b""))

    def _write(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while packed := self._outbox.get():
                pipe.write(packed)
                pipe.flush()
