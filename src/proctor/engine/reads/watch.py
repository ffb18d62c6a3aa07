"""Notes the files and environment variables that scorers, fixtures and mocks read as they run."""

import functools
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from ..._util.private import frame_above, watch_environment, watch_environment_reads
from ...model.result import Read, Reader
from ...tracing.recorder import Recorder, current
from ..own_code import digest, is_own_module
from .digests import digest_of_scalar
from .earlier import forget, remember
from .files import FileReads
from .variables import texts_in

_EVENTS = frozenset({"open", "sqlite3.connect", "subprocess.Popen", "os.listdir", "os.scandir", "os.rename", "exec"})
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
        self._known: set[Read] = set()
        self._written: set[str] = set()
        self._files = FileReads(self._written)
        self._listed_at: tuple[CodeType, int] | None = None
        self._readers: dict[CodeType, Reader] = {}
        _watches.append(self)

    def continue_from(self, other: "ReadWatch") -> None:
        """For a run that is made in parts. What an earlier part changed is state too."""
        self._written, self._files = other._written, other._files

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
        if reads := self._files.reads_of(name):
            forget(name)
        for read in reads:
            self._add(Read(read.reader, read.name, ""))

    def note_file(self, event: str, path: str, reader: Reader | None, caller: FrameType) -> None:
        if not (reader := reader or self._reader_around(caller)):
            return
        with suppress(OSError, ValueError):
            path = os.path.abspath(path)
            if event == "open" and "dotenv_values" in caller.f_code.co_names:
                self._note_env_file(path, reader, caller)
            reads = self._files.note(event, path, reader, caller)
            if reads and reads[0] not in self._known and event not in ("exists", "os.listdir", "os.scandir"):
                remember(self._entry_around(caller), path, reads[0])
            for read in reads:
                self._add(read)

    def note_variable(self, name: str | None, reader: Reader | None, caller: FrameType) -> None:
        """None when all are listed, as for a program's environment. What that line then reads is left out."""
        place = caller.f_code, caller.f_lineno
        if name is None:
            self._listed_at = place
        elif place != self._listed_at and (reader := reader or self._reader_around(caller)):
            value = os.environ.get(name)
            self._files.note_folder(f"${name}", value)
            known = "" if f"${name}" in self._written else digest_of_scalar(name, value)
            if known is not None and (read := Read(reader, f"${name}", known)) not in self._known:
                remember(self._entry_around(caller), read.name, read)
                self._add(read)
                # The plain name also has the value with which the run began, which a .env file may have replaced.
                self._add(Read(reader, f"${name} (as read)", known))

    def _note_env_file(self, path: str, reader: Reader, caller: FrameType) -> None:
        """Only the variables that the calling code names, if it names any. The rest may be the agent's."""
        if not os.path.basename(path).startswith(".env"):  # Any other is compared whole.
            return
        from dotenv import dotenv_values

        own = (frame.f_code for frame in _outwards(caller) if is_own_module(frame.f_globals.get("__name__")))
        named = frozenset().union(*map(texts_in, own))
        values = dotenv_values(path)
        values = {name: value for name, value in values.items() if name in named} or values
        self._add(Read(reader, "the names in .env", digest(ascii(sorted(values)).encode())))
        for name, value in values.items():
            if known := digest_of_scalar(name, value):
                self._add(Read(reader, f"${name} (in .env)", known))

    def _reader_around(self, caller: FrameType) -> Reader | None:
        return next(filter(None, (self._readers.get(frame.f_code) for frame in _outwards(caller))), None)

    def _entry_around(self, caller: FrameType) -> CodeType:
        """The scorer, fixture or mock itself."""
        entry = caller.f_code
        for frame in _outwards(caller):
            module = str(frame.f_globals.get("__name__"))
            if entry in self._readers or module.startswith("proctor."):
                break
            if is_own_module(module):
                entry = frame.f_code
        return entry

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
    for owner, name in ((os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file")):
        setattr(owner, name, _watched(getattr(owner, name)))
    os.path.exists.__module__ = os.path.isfile.__module__ = os.path.__name__  # Where pickle is to find them.


def _watched(exists: Callable[..., bool]) -> Callable[..., bool]:
    """Python has no audit event for these."""

    @functools.wraps(exists)
    def watched(path: Any, *args: Any, **options: Any) -> bool:
        if (listener := _listener()) and isinstance(path, str | os.PathLike):
            caller = frame_above(1)
            if is_own_module(caller.f_globals.get("__name__")):
                listener.watch.note_file("exists", os.fsdecode(path), listener.reader, caller)
        return exists(path, *args, **options)

    return watched


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not current.get():
        return
    if event == "os.rename" or (event == "open" and args[2] & _WRITES):
        with suppress(OSError):  # The working directory is gone.
            for path in paths_in(event, args[1:] if event == "os.rename" else args):
                _note_write(os.path.abspath(path))
    elif not (listener := _listener()):
        return
    elif event == "exec":
        if isinstance(args[0], CodeType) and (caller := _own_loader(frame_above(1))):
            listener.watch.note_file(event, args[0].co_filename, listener.reader, caller)
    elif caller := _own_caller(frame_above(1)):
        for path in paths_in(event, args):
            listener.watch.note_file(event, path, listener.reader, caller)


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
    if current.get() and not any(_is_in(frame, "dotenv") for frame in _outwards(frame_above(1))):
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


def _own_loader(innermost: FrameType) -> FrameType | None:
    """The user's code that is loading a module by a name or a path, which no `import` statement shows."""
    loader = ""
    for frame in _outwards(innermost):
        if not _is_in(frame, "importlib"):
            is_own = loader in ("import_module", "exec_module") and is_own_module(frame.f_globals.get("__name__"))
            return frame if is_own else None
        loader = frame.f_code.co_name
    return None


def _is_in(frame: FrameType, package: str) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == package


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
