"""Finds what a git command may run: an alias, a program that its settings name, or a hook."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

_TAKES_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_RUNS_NOTHING = re.compile(
    r"|check-(attr|ignore|ref-format)|count-objects|for-each-ref|help|init|ls-tree|merge-base|mktree|rev-list"
    r"|rev-parse|show-(branch|ref)|var|version"
)
_READS = re.compile(
    r"archive|blame|cat-file|describe|diff(-files|-index|-tree)?|format-patch|fsck|grep|hash-object|log|ls-files"
    r"|name-rev|range-diff|shortlog|show|status|whatchanged"
)
_WRITES = re.compile(
    r"add|am|apply|bisect|branch|bundle|checkout|cherry(-pick)?|clean|commit(-tree)?|gc|merge|mv|notes|prune|read-tree"
    r"|rebase|reflog|repack|reset|restore|revert|rm|sparse-checkout|stash|switch|symbolic-ref|tag|update-(index|ref)"
    r"|worktree|write-tree"
)
_CONNECTS = re.compile(r"clone|fetch|lfs|ls-remote|pull|push|remote|submodule")
_RUNS_ITS_ARGUMENT = re.compile(
    r"rebase .*(--exec|(?<= )-x)|bisect run|submodule .*foreach|grep .*(--open-files|(?<= )-O)"
    r"|(archive|clone|fetch|ls-remote|pull|push) .*(--exec|--upload-pack|--receive-pack|ext::)"
    r"|clone .*((?<= )-[cu]|--config|--template)",
    re.DOTALL,
)
_HAS_MESSAGE = re.compile(r"-[a-zA-Z]*[mFC].*|--(message|file|no-edit|reuse-message|fixup).*", re.DOTALL)

_FOR_ANY_USE = r"filter\..+\.(clean|smudge|process)|core\.fsmonitor"
_FOR_DIFFS = r"diff\.external|diff\..+\.(command|textconv)|git_external_diff"
_FOR_WRITES = r"merge\..+\.driver|hook\..+\.command|trailer\..+\.(cmd|command)"
_FOR_EDITING = r"(core|sequence)\.editor|git_(sequence_)?editor|editor|visual"
_FOR_CONNECTING = r"core\.(sshcommand|gitproxy)|git_ssh(_command)?|remote\..+\.(uploadpack|receivepack)"
"""Patterns for the names of settings and environment variables whose value is a command."""
_ANY_COMMAND = "|".join((_FOR_ANY_USE, _FOR_DIFFS, _FOR_WRITES, _FOR_EDITING, _FOR_CONNECTING))
_NO_COMMAND = re.compile(r"|true|false|ssh( .*)?", re.IGNORECASE)

_HOOKS = {
    "commit": ("*commit*", "post-rewrite"),
    "push": ("*push*",),
    **dict.fromkeys(("checkout", "switch", "worktree", "restore"), ("*checkout*",)),
    **dict.fromkeys(("am", "cherry-pick", "merge", "pull", "rebase", "revert"), ("*",)),
}
"""By subcommand, patterns for their names."""
_HOOKS_OF_ANY_WRITE = ("reference-transaction", "post-index-change", "pre-auto-gc")
_HOOK = re.compile(
    r"(pre|post)-(commit|checkout|merge(-commit)?|push|rebase|rewrite|applypatch)|((prepare-)?commit|applypatch)-msg"
)
_NO_OTHER_REPOSITORY = re.compile(r"\$\((git rev-parse --show-toplevel|mktemp [^()]*)\)")
_DEEPEST = 4
_TIMEOUT = 10.0


class GitCommand:
    """Git itself is asked, since its settings can come from anywhere and put the hooks anywhere."""

    def __init__(
        self, arguments: Sequence[str], folder: str, variables: Mapping[str, str], *, has_new_hook: bool = False
    ) -> None:
        """`has_new_hook` says that an earlier command of the same line writes one."""
        at = 0
        while at < len(arguments) and arguments[at].startswith("-"):
            at += 2 if arguments[at] in _TAKES_A_VALUE else 1
        self._options: list[str] = []
        options = iter(arguments[:at])
        for option in options:
            if option == "-C":
                folder = os.path.join(folder, next(options, ""))
            else:
                self._options.append(option)
        self._words = arguments[at:]
        self._variables = variables
        self._has_unknown_hooks = has_new_hook or bool(re.search(r"[$`*]", _NO_OTHER_REPOSITORY.sub("", folder)))
        self._given_folder = folder
        # A folder that the line is yet to make has the settings of the one around it.
        self._folder = os.path.abspath(folder)
        while not os.path.isdir(self._folder) and self._folder != os.path.dirname(self._folder):
            self._folder = os.path.dirname(self._folder)

    def top_folder(self) -> str:
        """Where it runs hooks and other commands."""
        return self._ask("rev-parse", "--show-toplevel").rstrip("\n") or self._folder

    def command_lines(self, depth: int = 0) -> Iterator[str]:
        """Each as a shell would be given it. Raises ValueError if it may run something else."""
        name, *arguments = self._words or [""]
        if depth > _DEEPEST or _RUNS_ITS_ARGUMENT.match(" ".join(self._words)):
            raise ValueError("It is given a command.")
        if name in _HOOKS and self._has_unknown_hooks:
            raise ValueError("Its hooks cannot be read.")
        if name == "config":  # A later command of the same line may use the new value.
            settings = {key.lower(): value for key, value in pairwise(arguments)}
            yield from _commands_among(settings, _ANY_COMMAND)
            if folder := settings.get("core.hookspath"):
                for top in (self.top_folder(), self._given_folder):
                    yield from _hooks_in(os.path.abspath(os.path.join(top, folder)), ["*"])
        elif any(known.fullmatch(name) for known in (_READS, _WRITES, _CONNECTS)):
            yield from _commands_among({**self._variables, **self._settings()}, _settings_used_by(name, arguments))
            if not _READS.fullmatch(name):
                yield from self._hooks((*_HOOKS.get(name, ()), *_HOOKS_OF_ANY_WRITE))
        elif not _RUNS_NOTHING.fullmatch(name):
            yield from self._lines_of_alias(name, arguments, depth)

    def _lines_of_alias(self, name: str, arguments: Sequence[str], depth: int) -> Iterator[str]:
        alias = self._settings().get(f"alias.{name.lower()}")
        if alias is None:
            yield shlex.join([f"git-{name}", *arguments])
        elif alias.startswith("!"):
            yield f"{alias[1:]} {shlex.join(arguments)}"
        else:
            words = [*self._options, *shlex.split(alias), *arguments]
            expanded = GitCommand(words, self._folder, self._variables, has_new_hook=self._has_unknown_hooks)
            yield from expanded.command_lines(depth + 1)

    def _settings(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self._ask("config", "--list", "-z").split("\0"))
        return {name: value for name, _, value in entries}

    def _hooks(self, patterns: Sequence[str]) -> Iterator[str]:
        folder = self._ask("rev-parse", "--path-format=absolute", "--git-path", "hooks").rstrip("\n")
        return _hooks_in(folder, patterns)

    def _ask(self, *words: str) -> str:
        command, folder = ["git", *self._options, *words], self._folder
        try:
            done = subprocess.run(command, cwd=folder, env=self._variables, capture_output=True, timeout=_TIMEOUT)
        except OSError:  # Git is not there.
            return ""
        except subprocess.TimeoutExpired:
            raise ValueError("Its settings cannot be read.") from None
        return os.fsdecode(done.stdout)


def is_hook(file_name: str) -> bool:
    return bool(_HOOK.fullmatch(file_name))


def _hooks_in(folder: str, patterns: Sequence[str]) -> Iterator[str]:
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        file = os.path.join(folder, name)
        is_used = "." not in name and any(fnmatchcase(name, pattern) for pattern in patterns)
        if is_used and os.path.isfile(file) and os.access(file, os.X_OK):
            yield shlex.quote(file)


def _settings_used_by(name: str, arguments: Sequence[str]) -> str:
    used = [_FOR_ANY_USE]
    if name not in ("status", "add", "ls-files"):
        used.append(_FOR_DIFFS)
    if not _READS.fullmatch(name):
        used.append(_FOR_WRITES)
    if _CONNECTS.fullmatch(name):
        used.append(_FOR_CONNECTING)
    if _opens_editor(name, arguments):
        used.append(_FOR_EDITING)
    return "|".join(used)


def _opens_editor(name: str, arguments: Sequence[str]) -> bool:
    if name == "commit" or (name == "tag" and "-a" in arguments):
        if not any(map(_HAS_MESSAGE.fullmatch, arguments)):
            return True
    elif name not in ("cherry-pick", "merge", "rebase", "revert"):
        return False
    return not {"-e", "--edit", "-i", "--interactive", "--continue"}.isdisjoint(arguments)


def _commands_among(settings: Mapping[str, str], names: str) -> Iterator[str]:
    for name, value in settings.items():
        if re.fullmatch(names, name, re.IGNORECASE) and not _NO_COMMAND.fullmatch(value):
            yield value
