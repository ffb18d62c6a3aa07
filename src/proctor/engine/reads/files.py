"""The names and digests of the files that scorers, fixtures and mocks read or look for."""

import functools
import os
import re
import stat
import sys
import time
from collections.abc import Container, Iterator
from pathlib import PurePath
from types import FrameType

from ..._util import secrets
from ...model.result import Read, Reader
from ..data_files import CREDENTIALS, digest_of_file
from ..own_code import digest
from .variables import texts_in

_NOT_DATA = re.compile(
    r"[\\/](?:(?:site|dist)-packages|__pycache__|\.cache|\.git)[\\/]|[\\/]\.env[^\\/]*$|\.pyc$"
    r"|^/(?:proc|sys|dev|etc|usr/(?:share|lib|bin|local/bin)|bin)/"
)
_MACHINES_OWN = os.path.dirname(os.__file__), os.path.join(os.path.expanduser("~"), "."), sys.executable
_OUTSIDE_THE_PROJECT = re.compile(r"^/|^\w:|(?:^|/)(?:tmp\w{8}|pytest-\d+)")
ABSENT = "absent"
"""In place of a digest."""
_PRESENCE = " (whether it exists)"
_EMPTY_LISTING = digest(b"[]")


class FileReads:
    """For one run in one process. `written` has the paths that the run has written."""

    def __init__(self, written: Container[str]) -> None:
        self._began = time.time()
        self._written = written
        self._reads: dict[str, set[Read]] = {}
        self._listed: set[str] = set()
        self._folders: dict[str, str] = {}
        """By name, those that environment variables have given."""

    def reads_of(self, path: str) -> list[Read]:
        return list(self._reads.get(path, ()))

    def note_folder(self, variable: str, value: str | None) -> None:
        if value and os.path.isabs(value):
            self._folders[variable] = value

    def note(self, event: str, path: str, reader: Reader, caller: FrameType) -> list[Read]:
        """`event` is an audit event's name, or "exists". The file's own read comes first."""
        if event in ("os.listdir", "os.scandir"):
            self._listed.add(path)
            if reader != "scorer":  # A fixture may list a folder in order to empty it.
                return []
        module = caller.f_globals.get("__file__")
        home = os.path.dirname(os.path.abspath(module)) if module else os.getcwd()
        name = _name_of(path, home)
        if name is None:
            return []
        reads = [
            Read(reader, secrets.mask(each), known) for each, known in self._digests(event, path, name, home, caller)
        ]
        self._reads.setdefault(path, set()).update(reads)
        return reads

    def _digests(self, event: str, path: str, name: str, home: str, caller: FrameType) -> Iterator[tuple[str, str]]:
        try:
            status = os.stat(path)
        except FileNotFoundError:
            if event in ("open", "exists") and not _OUTSIDE_THE_PROJECT.search(name):
                absent = "" if path in self._written else ABSENT
                yield name + _PRESENCE if event == "exists" else name, absent
            return
        if path in self._listed and not _OUTSIDE_THE_PROJECT.search(name):  # With no file to read, no listing is kept.
            is_state = status.st_ctime >= self._began
            is_empty = _digest_of_listing(path, None, status.st_ctime) == _EMPTY_LISTING
            yield f"{name}/ (whether it is empty)", "" if is_state else str(is_empty)
            for suffix in _suffixes_named_at(caller):
                yield f"{name}/*{suffix}", "" if is_state else _digest_of_listing(path, suffix, status.st_ctime)
        if not stat.S_ISREG(status.st_mode):
            return
        is_state = path in self._written or status.st_ctime >= self._began
        if event == "exists":
            if not _OUTSIDE_THE_PROJECT.search(name):
                yield name + _PRESENCE, "" if is_state else "present"
            return
        known = "" if is_state else _digest_of_file(path, status.st_ctime_ns)
        yield name, known
        for alias in self._aliases(path, home, caller):
            yield alias, known
        folder, suffix = os.path.dirname(path), os.path.splitext(path)[1]
        if folder in self._listed:
            changed_at = os.stat(folder).st_ctime
            listing = "" if changed_at >= self._began else _digest_of_listing(folder, suffix, changed_at)
            yield f"{name.removesuffix(os.path.basename(path))}*{suffix}", listing

    def _aliases(self, path: str, home: str, caller: FrameType) -> Iterator[str]:
        """Its name under each variable that holds its folder, since that may be another folder in the next run."""
        named = {name: caller.f_globals.get(name) for name in caller.f_code.co_names}
        for variable, value in (named | self._folders).items():
            if issubclass(type(value), str | PurePath):
                folder = os.path.join(str(value), "")
                if path.startswith(folder) and folder and not os.path.join(home, "").startswith(folder):
                    yield f"{variable}/{path.removeprefix(folder)}".replace(os.sep, "/")


def _suffixes_named_at(caller: FrameType) -> set[str]:
    """As in `*.txt`. A listing may be read in a generator, whose pattern is in the function round it."""
    texts = (text for frame in (caller, caller.f_back) if frame for text in texts_in(frame.f_code))
    return {found[1] for text in texts if (found := re.search(r"(?:^|\*)(\.\w+)$", text))}


def _name_of(path: str, home: str) -> str | None:
    """As seen from the reading module's folder, so that the working directory and the checkout's place do not matter.

    None if it is the machine's own, or holds keys.
    """
    shared = os.path.commonpath([path, home])
    is_checked_out_there = _is_machines_own(os.path.join(shared, ""))  # As under ~/.jenkins.
    if _is_machines_own(f".{path.removeprefix(shared)}" if is_checked_out_there else path) or CREDENTIALS.search(path):
        return None
    name = path if shared == os.path.dirname(shared) else os.path.relpath(path, home)
    return name.replace(os.sep, "/")


def _is_machines_own(path: str) -> bool:
    return bool(_NOT_DATA.search(path)) or path.startswith(_MACHINES_OWN)


@functools.lru_cache(maxsize=4096)
def _digest_of_file(path: str, changed_at: int) -> str:
    return digest_of_file(path)


@functools.lru_cache(maxsize=256)
def _digest_of_listing(folder: str, suffix: str | None, changed_at: float) -> str:
    """Of the names with this suffix, or with any, by which a file that was taken away or added is seen."""
    names = (name for name in os.listdir(folder) if suffix in (None, os.path.splitext(name)[1]))
    return digest(ascii(sorted(name for name in names if not name.startswith((".", "__")))).encode())
