"""Finds the hooks that a git command may run."""

import os
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase

_TAKES_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_HOOKS = {
    "commit": "*commit*",
    "push": "*push*",
    **dict.fromkeys(("checkout", "switch", "worktree"), "*checkout*"),
    **dict.fromkeys(("am", "cherry-pick", "merge", "pull", "rebase", "revert"), "*"),
}
"""By subcommand, a pattern for their names."""
_TIMEOUT = 10.0


def find_hooks(arguments: Sequence[str], folder: str) -> tuple[list[str], str]:
    """Their files, and the folder that they run in. Git is asked, since its settings can put them anywhere."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in _TAKES_A_VALUE else 1
    if at >= len(arguments) or (pattern := _HOOKS.get(arguments[at])) is None:
        return [], folder
    command = ["git", *arguments[:at], "rev-parse", "--path-format=absolute", "--git-path", "hooks", "--show-toplevel"]
    try:
        done = subprocess.run(command, cwd=folder or None, capture_output=True, timeout=_TIMEOUT)
        hooks, top = os.fsdecode(done.stdout).splitlines()
        names = sorted(os.listdir(hooks))
    except (OSError, ValueError, subprocess.TimeoutExpired):  # There is no repository, or it has no hooks.
        return [], folder
    files = (os.path.join(hooks, name) for name in names if "." not in name and fnmatchcase(name, pattern))
    return [file for file in files if os.path.isfile(file) and os.access(file, os.X_OK)], top
