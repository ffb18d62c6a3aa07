"""Which run `latest` names in the working directory."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from .._util.errors import ProctorError

HOME = Path(".proctor")


@contextlib.contextmanager
def starting_run() -> Iterator[None]:
    """Encloses a whole command that is to make a new run, from before its files are read."""
    yield


def mark_latest(path: Path) -> None:
    with contextlib.suppress(OSError):  # The working directory may be read-only, with the run kept elsewhere.
        HOME.mkdir(exist_ok=True)
        (HOME / ".gitignore").write_bytes(b"*\n")
        (HOME / "latest").write_bytes(os.fsencode(path))


def latest_run() -> Path:
    if not (HOME / "latest").is_file():
        raise ProctorError(f"No run has been made from {Path.cwd()} yet. Start one with: proctor run FILE")
    return Path(os.fsdecode((HOME / "latest").read_bytes()))
