"""Which run `latest` names in a directory, and the history of the runs that commands made there."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.errors import ProctorError
from .layout import MANIFEST

HOME = Path(".proctor")
_LATEST = HOME / "latest"
_UNSTARTED = HOME / "unstarted"
_HISTORY = HOME / "history.jsonl"
_HERE = Path()


class HistoryEntry(Struct, omit_defaults=True):
    """What a run's own folder does not say about it."""

    path: str
    test: str | None = None
    """The marked pytest test that made it."""
    is_whole: bool | None = None
    """False if pytest left some cases out. None for a run from Proctor 0.1, which did not note that."""


def mark_unstarted(directory: Path = _HERE) -> None:
    """Until the next `mark_latest`, the last run is not the one that was last asked for.

    A command calls it before it reads any file, since a process that is killed cannot say so afterwards.
    """
    with contextlib.suppress(OSError):  # With no .proctor folder there is no earlier run, and none is created.
        (directory / _UNSTARTED).touch()


def mark_latest(path: Path, directory: Path = _HERE) -> None:
    add_to_history(HistoryEntry(os.fspath(path), is_whole=True), directory)
    with contextlib.suppress(OSError):  # The directory may be read-only, with the run kept elsewhere.
        (directory / HOME / ".gitignore").write_bytes(b"*\n")
        (directory / _LATEST).write_bytes(os.fsencode(path))
    unmark_unstarted(directory)


def unmark_unstarted(directory: Path = _HERE) -> None:
    with contextlib.suppress(OSError):
        (directory / _UNSTARTED).unlink()


def add_to_history(entry: HistoryEntry, directory: Path) -> None:
    with contextlib.suppress(OSError, UnicodeEncodeError):
        (directory / HOME).mkdir(exist_ok=True)
        entries = [entry]
        if not (directory / _HISTORY).exists() and (directory / _LATEST).exists():
            # Proctor 0.1 kept no history, and this is its only trace of a run made with --out.
            entries.insert(0, HistoryEntry(os.fsdecode((directory / _LATEST).read_bytes())))
        with (directory / _HISTORY).open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(entries))


def names_latest(run: object) -> bool:
    """A file or folder that is called `latest` comes first."""
    return isinstance(run, str | os.PathLike) and os.fspath(run) == "latest" and not os.path.exists(run)


def latest_run() -> Path:
    if not _LATEST.is_file():
        raise ProctorError(f"No run has been made from {Path.cwd()} yet. Start one with: proctor run FILE")
    return Path(os.fsdecode(_LATEST.read_bytes()))


def check_started() -> None:
    """Raise ProctorError if showing `latest` would pass an earlier run off as the one that was last asked for."""
    if _UNSTARTED.exists():
        earlier = latest_run()
        raise ProctorError(
            f"The last run did not start, so it has no results. Run it again, or name the one before it: {earlier}"
        )


def known_runs() -> list[HistoryEntry]:
    """Every run that a command made here, in no order. Some may have been deleted since."""
    entries = []
    with contextlib.suppress(OSError), _HISTORY.open("rb") as file:
        for line in file:
            with contextlib.suppress(msgspec.DecodeError):  # Torn by a kill or a full disk.
                entries.append(msgspec.json.decode(line, type=HistoryEntry))
    with contextlib.suppress(OSError):
        entries += [HistoryEntry(os.fspath(path)) for path in (HOME / "runs").iterdir()]
    with contextlib.suppress(OSError, ProctorError):
        entries.append(HistoryEntry(os.fspath(latest_run())))

    first_entries: dict[str, HistoryEntry] = {}
    for entry in entries:  # A later entry for the same run knows less.
        first_entries.setdefault(os.path.abspath(entry.path), entry)
    return list(first_entries.values())


def known_runs_and_variants() -> Iterator[HistoryEntry]:
    """Those that still exist, with the runs of a group in place of its folder."""
    for entry in known_runs():
        folder = Path(entry.path)
        if (folder / MANIFEST).exists():
            yield entry
        elif folder.is_dir():
            members = [HistoryEntry(os.fspath(file.parent)) for file in sorted(folder.glob(f"*/{MANIFEST}"))]
            yield from members or [entry]
