"""Notes the files and environment variables that scorers, fixtures and mocks read as they run."""

import functools
import os
import re
import stat
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from ..._util.private import frame_above, watch_environment, watch_environment_reads
from ...model.result import Read, Reader
from ...tracing.recorder import Recorder, current
from ..data_files import digest_of_file
from ..own_code import is_own_module
from .digests import digest_of_scalar

_NOT_DATA = re.compile(
    r"[\\/](?:(?:site|dist)-packages|__pycache__|\.cache|\.git)[\\/]|[\\/]\.env[^\\/]*$|\.pyc$"
    r"|^/(?:proc|sys|dev|etc|usr/(?:share|lib|bin|local/bin)|bin)/"
)
_MACHINES_OWN = os.path.dirname(os.__file__), os.path.join(os.path.expanduser("~"), "."), sys.executable
_READS_FOR_ITS_CALLER = ("os", "collections", "decouple", "environs", "starlette")
_NOT_THE_USERS = re.compile(r"proctor\.(?!tracing\.programs)|importlib|linecache")
"""Modules that open files of their own accord. Proctor's hook for programs only passes the user's call on."""
_WRITES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND

_watches: deque["ReadWatch"] = deque(maxlen=4)
"""The latest. A write is told to each, since an agent's recorder may belong to none."""


class ReadWatch:
    """For one run in one process. Whatever the run itself writes is state, and gets no digest."""

    def __init__(self) -> None:
        self.new: deque[Read] = deque()
        """Those that no result has taken yet."""
        self._began = time.time()
        self._known: set[Read] = set()
        self._files: dict[str, Read] = {}
        self._written: set[str] = set()
        self._listed_at: tuple[CodeType, int] | None = None
        self._readers: dict[CodeType, Reader] = {}
        _watches.append(self)

    def follow(self, recorder: Recorder, reader: Reader) -> None:
        listen()
        recorder.reads = _Listener(self, reader)

    def follow_within_agent(self, recorder: Recorder, reader: Reader, code: object) -> None:
        """Of what an agent reads, only that which it reads through this function, or this object's methods."""
        code = code.func if isinstance(code, functools.partial) else code
        classes = [kind for kind in type(code).__mro__ if is_own_module(kind.__module__)]
        members = [member for kind in classes for member in vars(kind).values()]
        for function in (getattr(code, "__func__", code), *members):
            while type(function) is FunctionType:
                self._readers[function.__code__] = reader
                function = vars(function).get("__wrapped__")
        listen()
        recorder.reads = _Listener(self, None)

    def take(self) -> tuple[Read, ...]:
        taken = []
        with suppress(IndexError):
            while True:
                taken.append(self.new.popleft())
        return tuple(taken)

    def note_write(self, name: str) -> None:
        """Of a file, by its absolute path, or of `$VARIABLE`."""
        self._written.add(name)
        if read := self._files.get(name):
            self._add(Read(read.reader, read.name, ""))

    def note_file(self, path: str, reader: Reader | None, caller: FrameType) -> None:
        reader = reader or self._reader_around(caller)
        if not reader or _NOT_DATA.search(path) or path.startswith(_MACHINES_OWN):
            return
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            is_state = path in self._written or status.st_ctime >= self._began
            digest = "" if is_state else _digest_of_file(path, status.st_ctime_ns)
            read = self._files[path] = Read(reader, _name_of(path, caller.f_globals.get("__file__")), digest)
            self._add(read)

    def note_variable(self, name: str | None, reader: Reader | None, caller: FrameType) -> None:
        """None when all are listed, as for a program's environment. What that line then reads is left out."""
        place = caller.f_code, caller.f_lineno
        if name is None:
            self._listed_at = place
        elif place != self._listed_at and (reader := reader or self._reader_around(caller)):
            digest = "" if f"${name}" in self._written else digest_of_scalar(name, os.environ.get(name))
            if digest is not None:
                self._add(Read(reader, f"${name}", digest))

    def _reader_around(self, caller: FrameType) -> Reader | None:
        return next(filter(None, (self._readers.get(frame.f_code) for frame in _outwards(caller))), None)

    def _add(self, read: Read) -> None:
        if read not in self._known:
            self._known.add(read)
            self.new.append(read)


class _Listener(NamedTuple):
    watch: ReadWatch
    reader: Reader | None
    """None for the agent."""


def _listener() -> _Listener | None:
    recorder = current.get()
    listener = recorder and recorder.reads
    return listener if isinstance(listener, _Listener) else None


@functools.cache
def listen() -> None:
    """Before the agent's first write, since a file's time is too coarse to show that it came after the run began."""
    sys.addaudithook(_on_event)
    watch_environment(_on_set)
    watch_environment_reads(_on_get)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect", "subprocess.Popen") or not current.get():
        return
    if event == "open" and args[2] & _WRITES:
        with suppress(OSError):  # The working directory is gone.
            for path in paths_in(event, args):
                _note_write(os.path.abspath(path))
    elif (listener := _listener()) and (caller := _own_caller(frame_above(1))):
        for path in paths_in(event, args):
            with suppress(OSError, ValueError):
                listener.watch.note_file(os.path.abspath(path), listener.reader, caller)


def paths_in(event: str, args: tuple[Any, ...]) -> list[str]:
    """Of an audit event. For a program, each word of its command line."""
    if event == "subprocess.Popen":
        words = [word for each in args[1] for word in {os.fsdecode(each), *os.fsdecode(each).split()}]
        return [os.path.join(os.fsdecode(args[2] or ""), word.partition("::")[0]) for word in words]
    if not isinstance(args[0], str | bytes | os.PathLike):
        return []
    path = os.fsdecode(args[0])
    return [path.removeprefix("file:").partition("?")[0] if path.startswith("file:") else path]


def _on_set(name: str, value: str) -> None:
    if current.get():
        _note_write(f"${name}")


def _note_write(name: str) -> None:
    for watch in list(_watches):
        watch.note_write(name)


def _on_get(name: str | None) -> None:
    if listener := _listener():
        for frame in _outwards(frame_above(2)):
            module = str(frame.f_globals.get("__name__"))
            if is_own_module(module):
                listener.watch.note_variable(name, listener.reader, frame)
            if module.partition(".")[0] not in _READS_FOR_ITS_CALLER:
                return


def _own_caller(innermost: FrameType) -> FrameType | None:
    """The user's code on whose behalf a library runs. None if it is Proctor's own doing, or an import's."""
    for frame in _outwards(innermost):
        module = str(frame.f_globals.get("__name__"))
        if is_own_module(module):
            return frame
        if _NOT_THE_USERS.match(module):
            return None
    return None


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _name_of(path: str, module_file: str | None) -> str:
    """As seen from the module that reads it, so that the working directory and the checkout's place do not matter."""
    folder = os.path.dirname(os.path.abspath(module_file)) if module_file else os.getcwd()
    shared = os.path.commonpath([path, folder])
    name = path if shared == os.path.dirname(shared) else os.path.relpath(path, folder)
    return name.replace(os.sep, "/")


@functools.lru_cache(maxsize=4096)
def _digest_of_file(path: str, changed_at: int) -> str:
    return digest_of_file(path)
