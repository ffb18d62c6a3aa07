"""Reads a command line, and tells for each program in it whether that could call a model unseen."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from string import Template
from typing import Literal, NamedTuple

from ..unseen.outside import Outside
from .git import GitCommand, is_hook
from .known import SYSTEM_FOLDERS, is_plain, is_plain_file, is_told_to_run
from .pythons import behind_shim, is_too_old
from .scripts import LANGUAGES, find_scripts, runs_a_command
from .shell_lines import ASSIGNMENT, KEYWORDS, SUBSHELL, WRITES, Input, commands_in
from .watching import LOADERS

_CALLS_A_MODEL = re.compile(r"(aider|claude|codex|gemini|llama-cli|llm|ollama run|opencode)( |$)")
_PYTHON = re.compile(r"(python|pypy)(3[\d.]*)?[tw]?")
_IGNORES_ENVIRONMENT = re.compile(r"-[a-zA-Z]*[EIS]")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_WRAPPERS = re.compile(
    r"(command|env|exec|nice|nohup|setsid|stdbuf|time|timeout|xargs|(uv|poetry|pdm|pipenv|hatch) run)( |$)"
)
_WRAPPERS_OWN = re.compile(r"-.*|[\d.]+[smh]?|run|\{\}", re.DOTALL)
_STARTS_OTHERS = ("pandoc", "tar")
"""They call no model, but a program that they start may."""
_WRITES_ITS_OPERANDS = ("cp", "install", "ln", "mv", "tee")
_IN_PLACE = re.compile(r"-[nrEsuz]*i|--in-place")
_BUILT_IN = re.compile(
    r"echo|printf|pwd|exit|set|test|true|false|read|wait|type|for|fi|done|ver|dir|\[\[( .*)?|[:[}]"
    r"|break|continue|return|shift|ulimit|umask"
)
_SHELLS_OWN = re.compile(
    r"alias|bind|builtin|case|chdir|command|compgen|complete|coproc|declare|enable|eval|exec|fc|for|function|hash|jobs"
    r"|let|local|mapfile|popd|pushd|read|readarray|readonly|select|set|shopt|time|trap|typeset"
)
"""They are in no folder of PATH, and can run a command or change what a later name means."""
_INSTALLS_NOTHING = ("echo", "printf", "pwd", "true", "test", "[", "which", "ls", "cat", "grep", "head", "tail", "wc")
_LONGEST_SCRIPT = 50_000
_LONGEST_FILE = 1 << 22
_DEEPEST = 6


class Program(NamedTuple):
    name: str
    """As the user would declare it."""
    kind: Literal["model", "client", "watched", "starter", "shell", "database", "unwatched"]
    """A `client`, such as curl, makes the request that its arguments describe. A `starter`, such as git, only hands the
    watcher on. A `shell` or a `database` takes its commands from an input that is still to be read."""
    arguments: Sequence[str] = ()


class CommandReader:
    """Programs that are harmless, by their kind or by declaration, are left out of what it yields.

    It follows a shell's changes of folder and of variables, since those decide what a later command runs.
    `knows_commands` says that the environment gives a shell no commands other than those in its PATH.
    """

    def __init__(
        self,
        outside: Outside,
        variables: Mapping[str, str],
        folder: str | None,
        *,
        can_watch: bool,
        knows_commands: bool = False,
    ) -> None:
        self._outside = outside
        self._variables = dict(variables)
        path = variables.get("PATH")
        self._path = os.defpath if path is None else path
        self._knows_commands = knows_commands and all(map(os.path.isabs, (path or "").split(os.pathsep)))
        """Whether a name that is not found here will not be found by the shell. An earlier command may install it."""
        self._folder = _absolute(folder or "")
        self._earlier_folders: list[str] = []
        """Those to go back to, after a subshell or at `popd`."""
        self._can_watch = can_watch
        self._written: set[str] = set()
        """The names of files that no longer hold what they do now."""
        self._documents: dict[str, str] = {}
        """By its path, what each of those will hold that the line writes out in full."""

    def read(self, words: Sequence[str], depth: int = 0, given: Input | None = None) -> Iterator[Program]:
        if not words:
            return
        name, arguments = _name(words[0]), words[1:]
        script = next((_name(each) for each in arguments[:3] if re.fullmatch(r"[\w./\\@:-]+\.\w+", each)), name)
        start = " ".join([name, *arguments[:1]])
        if self._outside.is_harmless(name, script) or _BUILT_IN.fullmatch(words[0]):
            return
        if name == "tar" and arguments:  # Its first options need no dash.
            options = self._variables.get("TAR_OPTIONS", "").replace("'", "").replace('"', "").split()
            arguments = [*options, "-" * arguments[0].isalpha() + arguments[0], *arguments[1:]]
        if is_told_to_run(name, arguments):
            yield Program(name, "unwatched")
        elif is_plain(name) and not self._is_own_script(words[0]):
            return
        elif _CALLS_A_MODEL.match(start):
            yield Program(name, "model")
        elif depth > _DEEPEST:
            yield Program(name, "unwatched")
        elif name in _STARTS_OTHERS:
            yield Program(name, "starter")
        elif name == "git":
            yield from self._read_git(arguments, depth + 1)
        elif LANGUAGES.fullmatch(name):
            yield from self._read_scripts(name, arguments, given)
        elif name in ("curl", "wget"):
            yield Program(name, "client", arguments)
        elif _PYTHON.fullmatch(name) or name in ("node", "nodejs", "uvx"):
            evades = name.startswith("py") and (_is_isolated(arguments) or is_too_old(self._find(words[0]) or name))
            is_watched = self._can_watch and not evades
            yield Program(script, "watched" if is_watched else "unwatched")
        elif name in _SHELLS:
            if _reads_profile(name, arguments):
                self._knows_commands = False
            folder = self._folder
            if name == "bash" and self._start_of(self._path_of(self._variables.get("BASH_ENV", ""))):
                yield from self._read_shell(name, [self._variables["BASH_ENV"]], depth + 1)
            yield from self._read_shell(script, arguments, depth + 1)
            self._folder = folder
        elif _WRAPPERS.match(start):
            self._knows_commands = False  # `uv run` and others add to PATH.
            yield from self._read_wrapped(name, arguments, depth + 1, given)
        elif name == "find":
            for at, word in enumerate(arguments):
                if word in ("-exec", "-execdir", "-ok", "-okdir"):
                    yield from self.read(arguments[at + 1 :], depth + 1)
        else:
            yield from self._read_file(name, script, words, depth)

    def read_line(self, line: str, name: str = "sh", depth: int = 1) -> Iterator[Program]:
        """For a shell's command line or script."""
        if depth == 1:  # Anything may have changed them since an open shell was sent its last line.
            self._documents.clear()
        try:
            for words, given in commands_in(line):
                yield from self._read_command(words, depth, given)
        except ValueError:
            if not self._outside.is_harmless(name):
                yield Program(name, "unwatched")

    def read_input(self, name: str, given: Input) -> Iterator[Program]:
        """For what the shell of a database is sent."""
        scripts = map(self._contents, given.files) if given.files else [given.text]
        if any(runs_a_command(name, script, self._contents) for script in scripts):
            yield Program(name, "unwatched")

    def _read_command(self, words: Sequence[str], depth: int, given: Input | None) -> Iterator[Program]:
        if "while" in words or "until" in words:  # In a loop, a later command also runs earlier.
            self._knows_commands = False
        words = list(itertools.dropwhile(lambda word: word in KEYWORDS or self._assign(word), words))
        match words:
            case [first, file] if first == WRITES:
                self._write(file, given.text if given else None)
            case [first, *folders] if first in ("cd", "pushd", "popd", *SUBSHELL):
                self._move(first, folders[-1] if folders else "~")
            case ["for", name, *_]:
                self._variables.pop(name, None)
            case ["export", *assignments]:
                for assignment in assignments:
                    self._assign(assignment)
            case ["unset", *names]:
                for name in names:
                    self._assign(f"{name}=")
            case ["source" | ".", file, *_] if file.endswith("bin/activate"):
                self._assign(f"PATH={os.path.join(self._folder, os.path.dirname(file))}:$PATH")
            case ["source" | ".", file, *_]:
                if not self._outside.is_harmless(_name(file)):
                    yield from self._read_shell(_name(file), [file], depth + 1)
            case [name, *_] if not self._is_missing(name):
                if name not in _INSTALLS_NOTHING:
                    self._knows_commands = False
                yield from self.read(words, depth, given)
                if name in _WRITES_ITS_OPERANDS or (name == "sed" and any(map(_IN_PLACE.match, words))):
                    for file in words[1:]:
                        self._write(file)

    def _write(self, file: str, text: str | None = None) -> None:
        name, path = os.path.basename(file), self._path_of(file)
        is_new = name not in self._written and not os.path.exists(path)  # Or else the write might be skipped.
        self._written.add(name)
        self._documents = {each: old for each, old in self._documents.items() if os.path.basename(each) != name}
        if text and is_new:
            self._documents[path] = text

    def _move(self, command: str, folder: str) -> None:
        if command in ("(", "pushd"):
            self._earlier_folders.append(self._folder)
        if command in ("cd", "pushd"):
            folder = self._path_of("$OLDPWD" if folder == "-" else folder)
            self._variables["OLDPWD"], self._folder = self._folder, folder
        elif command != "(" and self._earlier_folders:
            self._folder = self._earlier_folders.pop()

    def _path_of(self, word: str) -> str:
        """What only the shell can work out stays in it, with its `$`."""
        return os.path.abspath(os.path.join(self._folder, self._expanded(word)))

    def _expanded(self, word: str) -> str:
        word = re.sub(r"^~(?=/|$)", "$HOME", word).replace("$(pwd)", "$PWD")
        variables = {"HOME": os.path.expanduser("~"), **self._variables, "PWD": self._folder}
        return Template(word).safe_substitute(variables)

    def _is_missing(self, name: str) -> bool:
        """Whether the shell is sure to say "command not found"."""
        if not (self._knows_commands and re.fullmatch(r"\w[\w.+-]*", name)):
            return False
        return not (name in self._written or _SHELLS_OWN.fullmatch(name) or shutil.which(name, path=self._path))

    def _assign(self, word: str) -> bool:
        """Whether the word sets a variable."""
        assignment = ASSIGNMENT.fullmatch(word)
        if assignment is None:
            return False
        name, value = assignment.groups()
        self._variables[name] = self._expanded(value)
        around_old_value = re.split(rf"\$\{{?{name}\b\}}?", value)
        if name == "PATH":
            self._path = self._variables[name] = self._path.join(map(self._expanded, around_old_value))
            self._knows_commands = False
        elif len(around_old_value) == 1 and _drops_watcher(name, value):
            self._can_watch = False
        return True

    def _read_shell(self, name: str, arguments: Sequence[str], depth: int) -> Iterator[Program]:
        given = _first_operand(arguments)
        if given is None:
            yield Program(name, "shell" if depth == 1 and self._can_watch else "unwatched")
        elif _has_command_option(arguments[: arguments.index(given)]):
            yield from self.read_line(given, name, depth)
        elif (text := self._start_of(self._path_of(given))) and len(text) < _LONGEST_SCRIPT:
            yield from self.read_line(text, _name(given), depth)
        else:
            yield Program(name, "unwatched")

    def _read_git(self, arguments: Sequence[str], depth: int) -> Iterator[Program]:
        yield Program("git", "starter")
        words = [self._expanded(word) if last == "-C" else word for last, word in itertools.pairwise(["", *arguments])]
        command = GitCommand(words, self._folder, self._variables, has_new_hook=any(map(is_hook, self._written)))
        try:
            for line in command.command_lines():
                reader = CommandReader(self._outside, self._variables, command.top_folder(), can_watch=self._can_watch)
                yield from reader.read_line(line, "git", depth + 1)
        except ValueError:
            yield Program("git", "unwatched")

    def _read_scripts(self, name: str, arguments: Sequence[str], given: Input | None) -> Iterator[Program]:
        scripts = find_scripts(name, arguments)
        if scripts is None:
            yield Program(name, "unwatched")
            return
        texts = [*scripts.texts, *map(self._contents, scripts.files)]
        if scripts.start_up_file:
            file = os.path.join(self._variables.get("HOME") or os.path.expanduser("~"), scripts.start_up_file)
            texts += [self._contents(file)] if os.path.exists(file) else []
        if any(runs_a_command(name, text, self._contents) for text in texts):
            yield Program(name, "unwatched")
        elif scripts.reads_input:
            yield from [Program(name, "database")] if given is None else self.read_input(name, given)

    def _read_wrapped(self, name: str, arguments: Sequence[str], depth: int, given: Input | None) -> Iterator[Program]:
        if name == "xargs" and "-I" in arguments[:-1]:
            mark = arguments[arguments.index("-I") + 1]
            arguments = ["{}" if each == mark else each for each in arguments]
        command = list(itertools.dropwhile(lambda word: _WRAPPERS_OWN.fullmatch(word) or self._assign(word), arguments))
        options = arguments[: len(arguments) - len(command)]
        if name == "env" and any(each.startswith("-") and each != "-S" for each in options):
            self._can_watch = False
        if not (name == "command" and "-v" in options):
            if name == "xargs" and command and LANGUAGES.fullmatch(command[0]):  # Its input may become the script.
                command = [*("$INPUT" if each == "{}" else each for each in command), "$INPUT"]
            yield from self.read(command, depth, given)

    def _read_file(self, name: str, script: str, words: Sequence[str], depth: int) -> Iterator[Program]:
        file = self._find(words[0])
        if file is None or (name in self._written and file not in self._documents):
            if depth:  # Otherwise it will fail to start.
                yield Program(name, "unwatched")
        elif (text := self._start_of(file)).startswith("#!"):
            for program in self.read([*text[2:].partition("\n")[0].split(), file], depth + 1):
                yield program._replace(name=name) if program.kind != "client" else program
        elif not is_plain_file(name, file):
            yield Program(script if file.startswith(SYSTEM_FOLDERS) else name, "unwatched")

    def _is_own_script(self, word: str) -> bool:
        """Whether it is the path of a script that is not the system's."""
        file = self._find(word) if os.path.dirname(word) else None
        return bool(file and not file.startswith(SYSTEM_FOLDERS) and self._start_of(file, 2).startswith("#!"))

    def _find(self, word: str) -> str | None:
        given = self._path_of(word) if os.path.dirname(word) else word
        file = given if given in self._documents else shutil.which(given, path=self._path)
        return file and behind_shim(file, self._folder, self._variables)

    def _contents(self, file: str) -> str | None:
        """None if they cannot be known."""
        text = self._start_of(self._path_of(file), _LONGEST_FILE)
        return text if 0 < len(text) < _LONGEST_FILE else None

    def _start_of(self, file: str, size: int = _LONGEST_SCRIPT) -> str:
        """Empty if it cannot be known. Reading a pipe would take what the program is meant to get."""
        if file in self._documents:
            return self._documents[file]
        try:
            if os.path.basename(file) in self._written or not os.path.isfile(file):
                return ""
            with open(file, "rb") as opened:
                return opened.read(size).decode("latin-1")
        except (OSError, ValueError):
            return ""


def find_command_line(words: Sequence[str]) -> int | None:
    """Its position, if the words have a shell run one, as `bash -c 'ls | wc'` does."""
    if not words or _name(words[0]) not in _SHELLS or (given := _first_operand(words[1:])) is None:
        return None
    at = words.index(given, 1)
    return at if _has_command_option(words[1:at]) else None


def _absolute(folder: str) -> str:
    try:
        return os.path.abspath(folder)
    except FileNotFoundError:  # The agent has removed the working directory, which a program can do without.
        return os.path.join(os.devnull, folder)


def _first_operand(arguments: Sequence[str]) -> str | None:
    """A shell's script or command line."""
    return next((each for each in arguments if not each.startswith("-") and each != "pipefail"), None)


def _has_command_option(options: Sequence[str]) -> bool:
    return any(re.fullmatch(r"-\w*c\w*", each) for each in options)


def _reads_profile(shell: str, arguments: Sequence[str]) -> bool:
    """Whether it first runs the user's own files, which may define commands or change PATH."""
    return shell in ("ksh", "zsh") or any(re.fullmatch(r"-\w*[il]\w*|--login", each) for each in arguments)


def _drops_watcher(variable: str, value: str) -> bool:
    if variable in LOADERS:
        return not value.startswith(LOADERS[variable][0])
    return variable == "PROCTOR_WATCHER"


def _name(word: str) -> str:
    return os.path.basename(word).removesuffix(".exe")


def _is_isolated(arguments: Sequence[str]) -> bool:
    """Whether Python's own options keep it from loading the watcher."""
    for before, word in zip(("", *arguments), arguments, strict=False):
        if before in ("-W", "-X") or word.startswith(("-W", "-X")):
            continue
        if _IGNORES_ENVIRONMENT.match(word):
            return True
        if not word.startswith("-") or word.endswith(("c", "m")):
            break
    return False
