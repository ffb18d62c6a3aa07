"""The supervisor's handle on one child process."""

import contextlib
import pickle
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path
from time import monotonic
from typing import Any

from ..model.errors import ProctorError
from ..model.result import CaseResult
from ..model.values import describe_error
from . import reaper
from .jobs import Job

# Not multiprocessing: it would import the user's main script again, and cannot be used inside a Dask worker.
_START = "import sys; sys.path.append(sys.argv.pop()); from proctor.engine.child import main; main()"
_TIME_TO_EXIT = 5.0

Inbox = queue.SimpleQueue[tuple["Child", bytes]]
"""Whole lines from any child. Empty bytes mean that its pipe has closed."""


def pack(value: Any) -> bytes:
    """Lambdas, and whatever the main script defines, cannot be imported by a child. They travel by value."""
    with contextlib.suppress(Exception):
        if b"__main__" not in (packed := pickle.dumps(value)):
            return packed
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise ProctorError(
            f"The agent, a scorer or a case cannot be sent to another process ({describe_error(error)}). "
            'Name agents and scorers as "module:attr", or run with processes=0.'
        ) from None


class Child:
    """Threads do its reading and writing, so that a child which hangs never blocks the supervisor."""

    def __init__(self, inbox: Inbox) -> None:
        # Its own session keeps Ctrl-C away from it, and gathers what it starts into one process group.
        command = [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[2])]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        command = [sys.executable, "-P", reaper.__file__, str(self._process.pid)]
        self._reaper = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._is_ended = False
        self._family: list[int] | None = None
        self.jobs: dict[int, Job] = {}
        """Sent and not finished, by slot, in the order in which it takes them."""
        self.drafts: dict[int, CaseResult] = {}
        self.last_heard = monotonic()
        self.is_ready = self.is_retiring = self.is_hung = False
        self.finished_lately = self.ahead = 0
        threading.Thread(target=self._read, args=(inbox,), name="proctor-read", daemon=True).start()
        threading.Thread(target=self._write, name="proctor-write", daemon=True).start()

    def send(self, packed: bytes) -> None:
        self._outbox.put(packed)

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def cause_of_death(self) -> str:
        code = self._process.returncode
        if code >= 0:
            return f"exited with code {code}"
        return f"was killed by {signal.Signals(-code).name}" if -code in set(signal.Signals) else f"got signal {-code}"

    def dismiss(self) -> None:
        """Ask it to exit in its own way. `kill` gives it time for that, and then ends whatever is left."""
        self._family = reaper.family_of(self._process.pid)
        self.send(pack(None))

    def kill(self) -> None:
        if self._is_ended:
            return
        self._is_ended = True
        if self._family is None:
            self._family = reaper.family_of(self._process.pid)
        else:
            exited = threading.Thread(target=self._process.wait, daemon=True)  # wait(timeout) polls, and that is slow.
            exited.start()
            exited.join(_TIME_TO_EXIT)
        reaper.end(self._process.pid, self._family)
        self._process.wait()
        self._outbox.put(b"")
        with self._reaper:
            self._reaper.kill()

    def _read(self, inbox: Inbox) -> None:
        pipe: Any = self._process.stdout
        unfinished = bytearray()
        with pipe:
            while chunk := pipe.read1(1 << 20):
                self.last_heard = monotonic()
                lines, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    inbox.put((self, bytes(unfinished) + lines))
                    unfinished.clear()
                unfinished += rest
        inbox.put((self, b""))

    def _write(self) -> None:
        pipe: Any = self._process.stdin
        with contextlib.suppress(OSError), pipe:
            while packed := self._outbox.get():
                pipe.write(packed)
                pipe.flush()
