"""What a stored run says about where it came from."""

import importlib.machinery
import os
import subprocess
import sys

from .._util.version import __version__

_LIBRARIES = ("genai_prices", "langchain", "langchain_core", "langgraph", "langsmith")


def versions() -> dict[str, str]:
    """Read off the names of the installed distributions, as importlib.metadata would add a tenth to a short run."""
    found = {"proctor": __version__, "python": sys.version.split()[0]}
    spec = importlib.machinery.PathFinder.find_spec("langchain_core")
    for entry in os.listdir(os.path.dirname(os.path.dirname(spec.origin))) if spec and spec.origin else ():
        name, _, version = entry.removesuffix(".dist-info").partition("-")
        if name in _LIBRARIES and version:
            found[name.replace("_", "-")] = version
    return found


def git_commit() -> str | None:
    try:
        done = subprocess.run(
            ["git", "rev-parse", "HEAD"], capture_output=True, encoding="utf-8", timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()
