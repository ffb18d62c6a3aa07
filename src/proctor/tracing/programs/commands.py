"""Reads a command line, and tells for each program in it whether that could call a model unseen."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ..unseen.outside import Outside
from .git_hooks import find_hooks
from .shell_lines import ASSIGNMENT, KEYWORDS, WRITES, commands_in
from .watching import LOADERS

_CALLS_A_MODEL = re.compile(r"(aider|claude|codex|gemini|llama-cli|llm|ollama run|opencode)( |$)")
_PYTHON = re.compile(r"(python|pypy)(3[\d.]*)?[tw]?")
_IGNORES_ENVIRONMENT = re.compile(r"-[a-zA-Z]*[EIS]")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_WRAPPERS = re.compile(
    r"(command|env|exec|nice|nohup|setsid|stdbuf|time|timeout|xargs|(uv|poetry|pdm|pipenv|hatch) run)( |$)"
)
_WRAPPERS_OWN = re.compile(r"-.*|[\d.]+[smh]?|run|\{\}", re.DOTALL)
_RUNS_CODE = re.compile(
    r"(perl|ruby|php|lua|luajit|tclsh|python|java|jshell|dotnet|mono|pwsh|deno|bun|go|cargo|R|Rscript|julia|swift|erl"
    r"|fish|csh|tcsh|busybox|expect|osascript|make|cmake|ninja|parallel|watch|flock|script|screen|tmux|sudo|su|doas"
    r"|chroot|unshare|nsenter|bwrap|firejail|strace|systemd-run|snap|flatpak|ssh|docker|podman|kubectl|nc|ncat|socat"
    r"|openssl s_client|grpcurl|xh|aws|gh copilot|gh models|ollama|llama-\w+|uv|chrom\w+|firefox)[\d.]*( |$)"
)
"""A system's own programs that run other code, here or elsewhere."""
_STARTS_OTHERS = re.compile(r"git|[gmn]?awk|pandoc|sqlite3|psql|tar")
"""They call no model, but a hook or a filter of theirs may."""
_RUNS_A_COMMAND = re.compile(
    r"""  [gmn]?awk \s .* (?: \bsystem \s* \( | \|&? \s* getline | \bprintf? \b (?: [^"|;}] | "[^"]*" )* \| (?!\|) )
        | tar \s (?: .*\s )? (?: --to-command | --checkpoint-action=exec )
        | (?: psql | mysql ) \s .* \\!
        | sqlite3 \s .* (?<!\w) \. (?: shell | system ) \s
        | git \s (?: .*\s )? (?: rebase \s (?: .*\s )? (?: --exec | -x ) | bisect \s run | submodule \s .* foreach )
        | rg \s (?: .*\s )? --pre [\s=]
        | fd \s (?: .*\s )? (?: --exec | -[xX] \s )
    """,
    re.DOTALL | re.VERBOSE,
)
"""How a program that raises no doubt is told to run a command, which it may well put together from its input."""
_PLAIN = re.compile(
    r"rg|fd|jq|ruff|ffmpeg|ffprobe|pdftotext|tesseract|mysql|redis-cli|[ef]grep|which|zcat|gunzip|ldconfig|ldd"
    r"|lsb_release"
)
"""They are harmless wherever they are installed, and even as scripts."""
_BUILT_IN = re.compile(r"echo|printf|pwd|exit|set|test|true|false|read|wait|type|for|fi|done|ver|dir|\[\[|[:[}]")
_SYSTEM = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_SHELLS_OWN = re.compile(
    r"alias|bind|builtin|case|chdir|command|compgen|complete|coproc|declare|enable|eval|exec|fc|for|function|hash|jobs"
    r"|let|local|mapfile|popd|pushd|read|readarray|readonly|select|set|shopt|time|trap|typeset"
)
"""They are in no folder of PATH, and can run a command or change what a later name means."""
_INSTALLS_NOTHING = ("echo", "printf", "pwd", "true", "test", "[", "which", "ls", "cat", "grep", "head", "tail", "wc")
_LONGEST_SCRIPT = 50_000
_DEEPEST = 6


class Program(NamedTuple):
    name: str
    """As the user would declare it."""
    kind: Literal["model", "client", "watched", "starter", "shell", "unwatched"]
    """A `client`, such as curl, makes the request that its arguments describe. A `starter`, such as git, only hands the
    watcher on. A `shell` takes its commands from its input."""
    arguments: Sequence[str] = ()


class CommandReader:
    """Programs that are harmless, by their kind or by declaration, are left out of what it yields.

    It follows a shell's changes of folder and of variables, since those decide what a later command runs.
    `knows_commands` says that the environment gives a shell no commands other than those in `path`.
    """

    def __init__(
        self, outside: Outside, path: str | None, folder: str | None, *, can_watch: bool, knows_commands: bool = False
    ) -> None:
        self._outside = outside
        self._path = os.defpath if path is None else path
        self._knows_commands = knows_commands and all(map(os.path.isabs, (path or "").split(os.pathsep)))
        """Whether a name that is not found here will not be found by the shell. An earlier command may install it."""
        self._folder = folder or ""
        self._can_watch = can_watch
        self._written: set[str] = set()

    def read(self, words: Sequence[str], depth: int = 0) -> Iterator[Program]:
        if not words:
            return
        name, arguments = _name(words[0]), words[1:]
        script = next((_name(each) for each in arguments[:3] if re.fullmatch(r"[\w./\\@:-]+\.\w+", each)), name)
        start = " ".join([name, *arguments[:1]])
        if self._outside.is_harmless(name, script) or _BUILT_IN.fullmatch(words[0]):
            return
        if _RUNS_A_COMMAND.match(" ".join([name, *arguments])):
            yield Program(name, "unwatched")
        elif _PLAIN.fullmatch(name):
            return
        elif _CALLS_A_MODEL.match(start):
            yield Program(name, "model")
        elif depth > _DEEPEST:
            yield Program(name, "unwatched")
        elif _STARTS_OTHERS.fullmatch(name):
            yield Program(name, "starter")
            if name == "git":
                yield from self._read_hooks(arguments, depth + 1)
        elif name in ("curl", "wget"):
            yield Program(name, "client", arguments)
        elif _PYTHON.fullmatch(name) or name in ("node", "nodejs", "uvx"):
            is_watched = self._can_watch and not (name.startswith("py") and _is_isolated(arguments))
            yield Program(script, "watched" if is_watched else "unwatched")
        elif name in _SHELLS:
            if _reads_profile(name, arguments):
                self._knows_commands = False
            yield from self._read_shell(script, arguments, depth + 1)
        elif _WRAPPERS.match(start):
            self._knows_commands = False  # `uv run` and others add to PATH.
            yield from self._read_wrapped(name, arguments, depth + 1)
        elif name == "find":
            for at, word in enumerate(arguments):
                if word in ("-exec", "-execdir", "-ok", "-okdir"):
                    yield from self.read(arguments[at + 1 :], depth + 1)
        else:
            yield from self._read_file(name, script, words, depth)

    def read_line(self, line: str, name: str = "sh", depth: int = 1) -> Iterator[Program]:
        """For a shell's command line or script."""
        try:
            for words in commands_in(line):
                yield from self._read_command(words, depth)
        except ValueError:
            if not self._outside.is_harmless(name):
                yield Program(name, "unwatched")

    def _read_command(self, words: Sequence[str], depth: int) -> Iterator[Program]:
        if "while" in words or "until" in words:  # In a loop, a later command also runs earlier.
            self._knows_commands = False
        words = list(itertools.dropwhile(lambda word: word in KEYWORDS or self._assign(word), words))
        match words:
            case [first, file] if first == WRITES:
                self._written.add(os.path.basename(file))
            case ["cd", *folders]:
                self._folder = os.path.join(self._folder, os.path.expanduser(folders[-1] if folders else "~"))
            case ["export", *assignments]:
                for assignment in assignments:
                    self._assign(assignment)
            case ["unset", *names]:
                for name in names:
                    self._assign(f"{name}=")
            case ["source" | ".", file, *_] if file.endswith("bin/activate"):
                self._assign(f"PATH={os.path.join(self._folder, os.path.dirname(file))}:$PATH")
            case ["source" | ".", file, *_]:
                yield from self.read(["sh", file], depth)
            case [name, *_] if not self._is_missing(name):
                if name not in _INSTALLS_NOTHING:
                    self._knows_commands = False
                yield from self.read(words, depth)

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
        around_old_value = re.split(rf"\$\{{?{name}\b\}}?", value)
        if name == "PATH":
            self._path = self._path.join(around_old_value)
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
        elif (text := self._start_of(os.path.join(self._folder, given))) and len(text) < _LONGEST_SCRIPT:
            yield from self.read_line(text, _name(given), depth)
        else:
            yield Program(name, "unwatched")

    def _read_hooks(self, arguments: Sequence[str], depth: int) -> Iterator[Program]:
        hooks, folder = find_hooks(arguments, self._folder)
        for hook in hooks:
            yield from CommandReader(self._outside, self._path, folder, can_watch=self._can_watch).read([hook], depth)

    def _read_wrapped(self, name: str, arguments: Sequence[str], depth: int) -> Iterator[Program]:
        command = list(itertools.dropwhile(lambda word: _WRAPPERS_OWN.fullmatch(word) or self._assign(word), arguments))
        options = arguments[: len(arguments) - len(command)]
        if name == "env" and any(each.startswith("-") and each != "-S" for each in options):
            self._can_watch = False
        if not (name == "command" and "-v" in options):
            yield from self.read(command, depth)

    def _read_file(self, name: str, script: str, words: Sequence[str], depth: int) -> Iterator[Program]:
        given = os.path.join(self._folder, words[0]) if os.path.dirname(words[0]) else words[0]
        file = shutil.which(given, path=self._path)
        if file is None or name in self._written:
            if depth:  # Otherwise it will fail to start.
                yield Program(name, "unwatched")
        elif (text := self._start_of(file)).startswith("#!"):
            for program in self.read([*text[2:].partition("\n")[0].split(), file], depth + 1):
                yield program._replace(name=name) if program.kind != "client" else program
        elif _RUNS_CODE.match(" ".join([name, *words[1:2]])):
            yield Program(script, "unwatched")
        elif not file.startswith(_SYSTEM):
            yield Program(name, "unwatched")

    def _start_of(self, file: str) -> str:
        """Empty if it cannot be known. Reading a pipe would take what the program is meant to get."""
        try:
            if os.path.basename(file) in self._written or not os.path.isfile(file):
                return ""
            with open(file, "rb") as opened:
                return opened.read(_LONGEST_SCRIPT).decode("latin-1")
        except (OSError, ValueError):
            return ""


def find_command_line(words: Sequence[str]) -> int | None:
    """Its position, if the words have a shell run one, as `bash -c 'ls | wc'` does."""
    if not words or _name(words[0]) not in _SHELLS or (given := _first_operand(words[1:])) is None:
        return None
    at = words.index(given, 1)
    return at if _has_command_option(words[1:at]) else None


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
