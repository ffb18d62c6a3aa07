"""Finds the suite that `proctor run` means when it is given no file."""

import re
from pathlib import Path

from .._util.errors import ProctorError

_SUFFIXES = ("yaml", "yml", "json")
_CASES = re.compile(rb"""^(\xef\xbb\xbf)?["']?cases["']? *:""", re.MULTILINE)
_AGENT = re.compile(rb"""^(\xef\xbb\xbf)?["']?(agent|variants)["']? *:""", re.MULTILINE)


def find_suite() -> str:
    """The only one in the working directory or, if that has none, in the folders just below it."""
    for pattern in ("*", "[!.]*/*"):
        files = sorted(file for suffix in _SUFFIXES for file in Path().glob(f"{pattern}.{suffix}"))
        suites = [str(file) for file in files if _is_suite(file)]
        if len(suites) > 1:
            raise ProctorError(f"There are several suites here: {', '.join(suites)}. Name one: proctor run FILE")
        if suites:
            return suites[0]
    raise ProctorError("There is no suite here. Name a suite or a dataset, or start one with: proctor init")


def _is_suite(file: Path) -> bool:
    """Nothing is parsed, since other tools' files may be large or broken. Reports in JSON have `cases` too."""
    if file.stem.rpartition(".")[2] == "suite":
        return True
    try:
        text = b"" if file.suffix == ".json" else file.read_bytes()
    except OSError:
        return False
    return bool(_CASES.search(text) and _AGENT.search(text))
