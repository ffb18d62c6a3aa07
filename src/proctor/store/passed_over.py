"""Remembers the runs that cannot be a baseline, so that each is read only once to find that out."""

import contextlib

from .folder import RunFolder
from .latest import HOME
from .layout import RESULTS

_FILE = HOME / "passed-over"


class PassedOver:
    def __init__(self) -> None:
        self._keys: set[bytes] = set()
        with contextlib.suppress(OSError):
            self._keys = set(_FILE.read_bytes().splitlines())

    def __contains__(self, key: bytes) -> bool:
        return key in self._keys

    def add(self, key: bytes) -> None:
        with contextlib.suppress(OSError), _FILE.open("ab") as file:
            file.write(key + b"\n")

    @staticmethod
    def key_of(folder: RunFolder) -> bytes:
        """It changes when a resume adds results, and so perhaps changes the verdict."""
        size = (folder.path / RESULTS).stat().st_size
        return f"{folder.info.id} {size}".encode()
