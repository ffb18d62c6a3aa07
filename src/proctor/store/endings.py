"""Finds a run by the end of its id."""

import contextlib
import re
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.errors import ProctorError
from .latest import HOME, known_runs_and_variants
from .layout import MANIFEST


class _Identity(Struct):
    id: str


class _Identified(Struct):
    run: _Identity


def run_ending_in(ending: str) -> Path | None:
    """The run whose id, or generated folder name, has this ending. Both end in hexadecimal digits."""
    if not re.search("[0-9a-f]$", ending) or Path(ending).name != ending or Path(ending).exists():
        return None
    paths = (Path(entry.path) for entry in known_runs_and_variants())
    matches = sorted(path for path in paths if any(name.endswith(ending) for name in _names(path)))
    if len(matches) > 1:
        names = ", ".join(map(str, matches[:5]))
        raise ProctorError(f"{len(matches):,} runs end in {ending}, such as {names}. Give more of it, or the folder.")
    return matches[0] if matches else None


def _names(path: Path) -> list[str]:
    names = [path.name] if path.parent == HOME / "runs" else []
    with contextlib.suppress(OSError, msgspec.DecodeError):
        names.append(msgspec.json.decode((path / MANIFEST).read_bytes(), type=_Identified).run.id)
    return names
