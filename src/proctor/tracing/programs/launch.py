"""Checks a program that is about to start, and what it does afterwards if it can be watched."""

import os
import re
import threading
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from subprocess import Popen
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from ..recorder import Recorder, current
from ..unseen import strays
from ..unseen.outside import Outside
from ..unseen.signs import is_in_model, note_contact, suspect
from ..wire import services
from ..wire.formats import is_model_path
from ..wire.http import Outgoing
from ..wire.raw import is_model_request, is_model_service, read_raw_request
from .commands import CommandReader, Program, find_command_line
from .shell_lines import Input
from .watching import Question, keeping_watchers, variables_for

_SENDS_A_BODY = re.compile(r"-[dF]|-[a-zA-Z]*[dF]$|--(data|json|form|post-)|(-X)?POST$")
_NO_CONTACT = ("starter", "database")
_USE_SDK = "Call the model from the agent's own process."
_starters: WeakValueDictionary[str, Recorder] = WeakValueDictionary()
"""By the tag that their programs carry."""
_lock = threading.Lock()


class Launch:
    """`recorder` is None for a program that belongs to no attempt."""

    unwatched: str | None = None
    """The name of a program that was a doubt."""
    amended_line: tuple[int, str] | None = None
    """A position among the words, and the command line that must take its place for the program to be watched."""
    _open: "_OpenShell | _OpenDatabase | None" = None
    """Set if the program will be sent its commands."""

    def __init__(self, recorder: Recorder | None, outside: Outside) -> None:
        self._recorder = recorder
        self._outside = outside

    def check(
        self,
        words: Sequence[Any],
        environment: Mapping[Any, Any] | None = None,
        folder: Any = None,
        *,
        can_watch: bool,
        sends: type[str | bytes] | None = None,
        input_file: str | None = None,
    ) -> dict[str, str]:
        """The variables that have it watched, if any. Raises Stop if it must not start.

        `sends` is what will be written to its input, if that can be read as it is written.
        """
        recorder = self._recorder
        if recorder and is_in_model(recorder):
            return {}
        given = os.environ if environment is None else environment
        variables = {_text(name): _text(value) for name, value in given.items()}
        has_functions = any(name.startswith(("BASH_ENV", "BASH_FUNC_")) for name in variables)
        reader = CommandReader(
            self._outside,
            variables,
            folder and _text(folder),
            can_watch=can_watch,
            knows_commands=os.name == "posix" and not has_functions,
        )
        texts = list(map(_text, words))
        if can_watch and os.name == "posix":
            self._amend(texts)
        programs = list(reader.read(texts))
        kinds = [program.kind for program in programs]
        if kinds == ["shell"] and sends is str:
            self._open = _OpenShell(reader, self._outside)
        elif kinds == ["database"] and sends:
            self._open = _OpenDatabase(programs[0].name, reader, self._outside)
        elif kinds == ["database"] and input_file:
            self.check_programs(reader.read_input(programs[0].name, Input(files=[input_file])))
        else:
            self.check_programs(programs)
        if recorder and (used := next((each for each in programs if each.kind not in _NO_CONTACT), None)):
            note_contact(recorder, f"the program {used.name}")
        name = next((each.name for each in programs if each.kind in ("watched", "starter", "shell")), None)
        if name is None:
            return {}
        caller = f"{recorder.source(_tag) if recorder else '-'} {name}"
        return variables_for(_judge, caller, variables, is_replay=self._outside.is_replay)

    def _amend(self, words: list[str]) -> None:
        at = find_command_line(words)
        if at is not None and (line := keeping_watchers(words[at])) != words[at]:
            words[at] = line
            self.amended_line = at, line

    def follow(self, process: "Popen[Any]") -> None:
        if process.stdin:
            self._outside.judged_pids.add(process.pid)
        if self.unwatched:
            self._outside.add_program(self.unwatched, process, self._recorder)
        if self._open and process.stdin:
            _check_input(process, self._open.checked)

    def answer(self, name: str, question: Question) -> None:
        """For the watcher in the program `name`. Raises Stop to refuse."""
        if question.library:
            self._suspect(name, f"The program {name} used {question.library}, whose calls cannot be seen.")
        elif outgoing := read_raw_request(question.request.encode("latin-1")):
            self._check_request(name, outgoing, is_websocket=outgoing.method == "GET")
        elif question.request:
            self._suspect(name, f"The program {name} made a request that cannot be read.")
        else:
            reader = CommandReader(self._outside, question.variables, question.folder, can_watch=question.can_watch)
            self.check_programs(reader.read(question.words))

    def check_programs(self, programs: Iterable[Program]) -> None:
        for name, kind, arguments in programs:
            requests = _requests_of(arguments)
            for outgoing in requests:
                self._check_request(name, outgoing)
            if kind == "model":
                self._suspect(name, f"The agent used the program {name}, which calls a model.", _USE_SDK)
            elif kind in ("unwatched", "shell", "database") or (kind == "client" and not requests):
                self._suspect(name, f"The agent used the program {name}, which Proctor cannot watch.")
            else:
                continue
            self.unwatched = name

    def _check_request(self, name: str, outgoing: Outgoing, *, is_websocket: bool = False) -> None:
        if is_model_request(outgoing) or (is_websocket and is_model_service(outgoing.path)):
            self._suspect(name, f"The program {name} called a model, which Proctor cannot read or replay.", _USE_SDK)
        else:
            services.check_unread(self._recorder, outgoing, self._outside)

    def _suspect(self, name: str, reason: str, remedy: str = "") -> None:
        suspect(self._recorder, name, reason, self._outside, remedy)


class _OpenShell:
    """Checks what is sent to a shell that stays open. The commands are the work of whichever attempt sends them."""

    _unfinished_line = ""
    _has_lost_track = False
    """Set once it was sent what could not be judged. What follows may be a part of that, and no command."""

    def __init__(self, reader: CommandReader, outside: Outside) -> None:
        self._reader = reader
        self._outside = outside

    def checked(self, text: str, is_last: bool) -> str:
        """What to send in its place. Raises Stop if it must not be sent."""
        begun = self._unfinished_line
        self._unfinished_line = "" if is_last else (begun + text).rpartition("\n")[2]
        if os.name == "posix" and not (begun or self._unfinished_line or self._has_lost_track):
            text = keeping_watchers(text)
        launch = Launch(current.get(), strays.outside() or self._outside)
        launch.check_programs(self._reader.read_line(begun + text))
        self._has_lost_track |= launch.unwatched is not None
        return text


class _OpenDatabase:
    """Checks what is sent to the shell of a database, such as psql."""

    _unfinished_line = ""

    def __init__(self, name: str, reader: CommandReader, outside: Outside) -> None:
        self._name = name
        self._reader = reader
        self._outside = outside

    def checked(self, data: str | bytes, is_last: bool) -> str | bytes:
        """Raises Stop if it must not be sent."""
        text = self._unfinished_line + (data if isinstance(data, str) else bytes(data).decode("latin-1"))
        self._unfinished_line = "" if is_last else text.rpartition("\n")[2]
        launch = Launch(current.get(), strays.outside() or self._outside)
        launch.check_programs(self._reader.read_input(self._name, Input(text)))
        return data


def _check_input(process: Any, checked: Callable[[Any, bool], object]) -> None:
    """`checked` is told whether more may follow, and returns what to send."""
    write, communicate = process.stdin.write, process.communicate

    def check_and_write(data: str | bytes) -> int:
        write(checked(data, False))
        return len(data)

    def check_and_communicate(input: str | bytes | None = None, timeout: float | None = None) -> object:
        """It may write to the pipe directly."""
        return communicate(input and checked(input, True), timeout)

    process.stdin.write, process.communicate = check_and_write, check_and_communicate


def _tag(recorder: Recorder) -> str:
    """The same in a replay, as a program may print its environment into a prompt."""
    digest = f"{zlib.crc32(ascii(recorder.question).encode()):x}"
    counts = (recorder.outside or Outside()).starters
    with _lock:
        while True:
            counts[digest] += 1
            tag = f"{digest}-{counts[digest]}"
            if tag not in _starters or _starters[tag].is_closed:  # Another run may be going on.
                _starters[tag] = recorder
                return tag


def _judge(question: Question) -> None:
    """A program that has outlived its attempt may serve any case of the run that is going on, even a later run."""
    tag, _, name = question.caller.partition(" ")
    recorder = _starters.get(tag)
    if recorder and recorder.outside and not recorder.is_closed:
        Launch(recorder, recorder.outside).answer(name, question)
    else:
        Launch(None, strays.outside() or Outside(is_replay=question.is_replay)).answer(name, question)


def _requests_of(arguments: Sequence[str]) -> list[Outgoing]:
    """For curl and wget."""
    has_body = any(map(_SENDS_A_BODY.match, arguments))
    body = next((each for each in arguments if each.startswith("{")), " ".join(arguments)).encode(errors="replace")
    addresses = map(urlsplit, re.findall(r"https?://[\w.:%/@-]+(?![\w.:%/@$-])", " ".join(arguments)))
    return [
        Outgoing("POST" if has_body or is_model_path(path) else "GET", host.rpartition("@")[2], path, "", (), body)
        for _, host, path, *_ in addresses
    ]


def _text(word: object) -> str:
    return os.fsdecode(word) if isinstance(word, bytes | os.PathLike) else str(word)
