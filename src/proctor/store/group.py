"""The folder of a group of variants: a small manifest, and an ordinary run folder for each."""

import os
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from .._util.errors import ProctorError
from .._util.values import to_json
from .atomic import write_atomically
from .latest import HOME, latest_run, names_latest

FORMAT = 1
_MANIFEST = "variants.json"


class GroupInfo(Struct):
    name: str
    variants: Annotated[dict[str, str], Meta(min_length=2)]
    """By name, its folder inside the group's."""
    race: bool
    format: int = FORMAT


def file_name(variant: str) -> str:
    return re.sub(r"[^\w-]+", "-", variant).strip("-")[:80]


def save_group(path: Path, info: GroupInfo) -> None:
    write_atomically(path / _MANIFEST, [msgspec.json.format(to_json(info)), b"\n"])


def find_group(run: str | os.PathLike[str]) -> Path | None:
    """The folder, if `run` names a group."""
    path = latest_run() if names_latest(run) else Path(run)
    if not path.exists():
        path = HOME / "runs" / path
    return path if (path / _MANIFEST).is_file() else None


def read_group(path: Path) -> GroupInfo:
    try:
        info = msgspec.json.decode((path / _MANIFEST).read_bytes(), type=GroupInfo)
    except (OSError, msgspec.DecodeError) as error:
        raise ProctorError(f"{path / _MANIFEST} cannot be read: {error}. Restore it, or run again.") from None
    if info.format > FORMAT:
        raise ProctorError(f"{path} is a group of format {info.format}, from a newer Proctor. Upgrade Proctor.")
    return info
