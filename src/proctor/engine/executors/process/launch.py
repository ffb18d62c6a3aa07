"""Starts child processes. It imports little, so that a command can start one before it has read its settings."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from . import reaper

# Not multiprocessing: it would import the user's main script again, and cannot be used inside a Dask worker.
_MAIN = f"import sys; sys.path.append(sys.argv.pop()); from {__package__}.child import main; main()"
_SOURCE_ROOT = __file__.rsplit(os.sep, __name__.count(".") + 1)[0]


class Launched(NamedTuple):
    child: subprocess.Popen[bytes]
    reaper: subprocess.Popen[bytes]


_spares: list[subprocess.Popen[bytes]] = []


def launch() -> Launched:
    """A child that waits for its spec, and the process that ends it if this one dies."""
    child = _spares.pop() if _spares else _start_child()
    command = [sys.executable, "-P", reaper.__file__, str(child.pid)]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    return Launched(child, watcher)


@contextlib.contextmanager
def spare_child() -> Iterator[None]:
    """Start a child now, for the first `launch` to take. It imports the engine while the caller validates."""
    _spares.append(_start_child())
    try:
        yield
    finally:
        discard_spare()


def discard_spare() -> None:
    while _spares:
        with _spares.pop() as child:
            child.kill()


def _start_child() -> subprocess.Popen[bytes]:
    # Its own session keeps Ctrl-C away from it, and gathers what it starts into one process group.
    command = [sys.executable, "-P", "-c", _MAIN, _SOURCE_ROOT]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
