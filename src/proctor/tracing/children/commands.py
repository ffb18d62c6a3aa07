"""Reads a command line, and tells for each program in it whether that could call a model unseen."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ..outside import Outside

_CALLS_A_MODEL = re.compile(r"(aider|claude|codex|gemini|llama-cli|llm|ollama run|opencode)( |$)")
_PYTHON = re.compile(r"(python|pypy)(3[\d.]*)?[tw]?")
_IGNORES_ENVIRONMENT = re.compile(r"-[a-zA-Z]*[EIS]")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_WRAPPERS = re.compile(
    r"(command|env|exec|nice|nohup|setsid|stdbuf|time|timeout|xargs|(uv|poetry|pdm|pipenv|hatch) run)( |$)"
)
_WRAPPERS_OWN = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?|run", re.DOTALL)
_RUNS_CODE = re.compile(
    r"(perl|ruby|php|lua|luajit|tclsh|python|java|jshell|dotnet|mono|pwsh|deno|bun|go|cargo|R|Rscript|julia|swift|erl"
    r"|fish|csh|tcsh|busybox|expect|osascript|make|cmake|ninja|parallel|watch|flock|script|screen|tmux|sudo|su|doas"
    r"|chroot|unshare|nsenter|bwrap|firejail|strace|systemd-run|snap|flatpak|ssh|docker|podman|kubectl|nc|ncat|socat"
    r"|openssl s_client|grpcurl|xh|aws|gh copilot|gh models|ollama|llama-\w+|uv|chrom\w+|firefox)[\d.]*( |$)"
)
"""A system's own programs that run other code, here or elsewhere."""
_PLAIN = re.compile(
    r"git|rg|fd|jq|ffmpeg|ffprobe|pandoc|pdftotext|tesseract|sqlite3|psql|mysql|redis-cli|[ef]grep|which|zcat|gunzip"
    r"|ldconfig|ldd|lsb_release"
)
"""They are harmless wherever they are installed, and even as scripts."""
_BUILT_IN = re.compile(r"cd|echo|printf|pwd|exit|export|set|test|true|false|read|wait|for|fi|done|ver|dir|[:[}]")
_SYSTEM = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_BEFORE_A_COMMAND = re.compile(r"\w+=.*|if|then|elif|else|while|until|do|[!{]", re.DOTALL)
_HIDES_COMMANDS = re.compile(r"`|\$\(|<\(|PATH=|NODE_OPTIONS=|\benv +-")
_SEPARATORS = "();&|\n"
_LONGEST_SCRIPT = 50_000
_DEEPEST = 6


class Program(NamedTuple):
    name: str
    """As the user would declare it."""
    kind: Literal["model", "client", "watched", "unwatched"]
    """A `client`, such as curl, makes the request that its arguments describe."""
    arguments: Sequence[str] = ()


class CommandReader:
    """Programs that are harmless, by their kind or by declaration, are left out of what it yields."""

    def __init__(self, outside: Outside, path: str | None, folder: str | None, *, can_watch: bool) -> None:
        self._outside = outside
        self._path = path
        self._folder = folder or ""
        self._can_watch = can_watch

    def read(self, words: Sequence[str], depth: int = 0) -> Iterator[Program]:
        if not words:
            return
        name, arguments = _name(words[0]), words[1:]
        script = next((_name(each) for each in arguments[:3] if re.fullmatch(r"[\w./\\@:-]+\.\w+", each)), name)
        start = " ".join([name, *arguments[:1]])
        if self._outside.is_harmless(name, script) or _PLAIN.fullmatch(name) or _BUILT_IN.fullmatch(words[0]):
            return
        if _CALLS_A_MODEL.match(start):
            yield Program(name, "model")
        elif depth > _DEEPEST:
            yield Program(name, "unwatched")
        elif name in ("curl", "wget"):
            yield Program(name, "client", arguments)
        elif _PYTHON.fullmatch(name) or name in ("node", "nodejs", "uvx"):
            is_watched = self._can_watch and not (name.startswith("py") and _is_isolated(arguments))
            yield Program(script, "watched" if is_watched else "unwatched")
        elif name in _SHELLS:
            yield from self._read_shell(script, arguments, depth + 1)
        elif _WRAPPERS.match(start):
            yield from self._read_wrapped(name, arguments, depth + 1)
        else:
            yield from self._read_file(name, script, words, depth)

    def read_line(self, line: str, name: str = "sh", depth: int = 1) -> Iterator[Program]:
        """For a shell's command line or script."""
        lexer = shlex.shlex(re.sub(r"(?m)^\s*#.*|\\\n|\d?[<>]&[\d-]|&(?=>)", "", line), None, True, _SEPARATORS)
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
        try:
            words = list(lexer)
        except ValueError:
            words = []
        if (_HIDES_COMMANDS.search(line) or (line.strip() and not words)) and not self._outside.is_harmless(name):
            yield Program(name, "unwatched")
        command: list[str] = []
        for word in (*words, ";"):
            if word and not word.strip(_SEPARATORS):
                yield from self.read(command, depth)
                command = []
            elif command or not _BEFORE_A_COMMAND.fullmatch(word):
                command.append(word)

    def _read_shell(self, name: str, arguments: Sequence[str], depth: int) -> Iterator[Program]:
        given = next((each for each in arguments if not each.startswith("-")), None)
        if given is not None and any(re.fullmatch(r"-\w*c\w*", each) for each in arguments[: arguments.index(given)]):
            yield from self.read_line(given, name, depth)
        elif given and (text := _start_of(os.path.join(self._folder, given))) and len(text) < _LONGEST_SCRIPT:
            yield from self.read_line(text, _name(given), depth)
        else:
            yield Program(name, "unwatched")

    def _read_wrapped(self, name: str, arguments: Sequence[str], depth: int) -> Iterator[Program]:
        at = next((at for at, each in enumerate(arguments) if not _WRAPPERS_OWN.fullmatch(each)), len(arguments))
        if _HIDES_COMMANDS.search(" ".join([name, *arguments[:at]]).removeprefix("env -S")):
            yield Program(name, "unwatched")
        yield from self.read(arguments[at:], depth)

    def _read_file(self, name: str, script: str, words: Sequence[str], depth: int) -> Iterator[Program]:
        given = os.path.join(self._folder, words[0]) if os.path.dirname(words[0]) else words[0]
        file = shutil.which(given, path=self._path)
        if file is None:
            if depth:  # Otherwise it will fail to start.
                yield Program(name, "unwatched")
        elif (text := _start_of(file)).startswith("#!"):
            for program in self.read([*text[2:].partition("\n")[0].split(), file], depth + 1):
                yield program._replace(name=name) if program.kind != "client" else program
        elif _RUNS_CODE.match(" ".join([name, *words[1:2]])):
            yield Program(script, "unwatched")
        elif not file.startswith(_SYSTEM) or (name == "find" and any(each.startswith("-exec") for each in words)):
            yield Program(name, "unwatched")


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


def _start_of(file: str) -> str:
    try:
        if not os.path.isfile(file):  # Reading a pipe would take what the program is meant to get.
            return ""
        with open(file, "rb") as opened:
            return opened.read(_LONGEST_SCRIPT).decode("latin-1")
    except (OSError, ValueError):
        return ""
