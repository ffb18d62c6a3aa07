"""The one folder that the viewer reads. Every path that it opens comes from here."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from .._util.errors import ProctorError
from ..runs.listing import ListedRun, list_runs
from ..store.folder import RunFolder
from ..store.group import find_group, read_group
from ..store.latest import HOME, HistoryEntry, known_runs

_RUN_FILES = ("manifest.json", "results.jsonl", "variants.json")


class NoSuchRun(ProctorError):
    pass


class RunsFolder:
    """A run's key is the name of its folder, or `GROUP/VARIANT`. A key is looked up, and never made into a path."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or HOME / "runs"
        self._is_proctors = path is None
        self._root = Path(os.path.realpath(self.path))

    def check_has_runs(self) -> None:
        if self._top_level():
            return
        remedy = "Name a run folder, or a folder that holds some."
        if self._is_proctors:
            remedy = "Start one with `proctor run FILE`, or name the folder of one: proctor view FOLDER"
        raise ProctorError(f"There is no run in {self.path.absolute()}. {remedy}")

    def find(self, key: str) -> Path:
        """The folder of a run or a group, none of whose files leads outside."""
        name, _, variant = key.partition("/")
        path = self._top_level().get(name)
        if path and variant:
            path = self._variants(path).get(variant)
        if path is None:
            raise NoSuchRun(f"There is no run {key} in {self.path}.")
        return self.checked(path)

    def checked(self, folder: Path) -> Path:
        """Raises ProctorError if reading it could lead outside, or never end."""
        if not self._is_inside(folder):
            raise ProctorError(f"{folder} is a link that leads out of {self.path}, so it is not read.")
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise ProctorError(f"{folder} cannot be read: {error.strerror}.") from None
        for entry in entries:
            if entry.is_symlink() and not self._is_inside(Path(entry)):
                raise ProctorError(f"{entry.path} is a link that leads out of {self.path}, so the run is not read.")
            if not (entry.is_file() or entry.is_dir()):  # To open a pipe would wait for ever.
                raise ProctorError(f"{entry.path} is not a plain file, so the run is not read.")
        return folder

    def key_of(self, run_id: str) -> str | None:
        """None if the run with this id is not here."""
        for key, path in self.keys().items():
            with contextlib.suppress(ProctorError):
                if RunFolder.open(self.checked(path)).info.id == run_id:
                    return key
        return None

    def variants_of(self, group: str) -> dict[str, str]:
        """By the name of each variant, its key."""
        variants = {name: f"{group}/{folder}" for name, folder in read_group(self.find(group)).variants.items()}
        for key in variants.values():
            self.find(key)
        return variants

    def keys(self) -> dict[str, Path]:
        """Every run, with the runs of a group in place of its folder."""
        return dict(self._walk())

    def listed(self) -> list[ListedRun]:
        """The newest first, each with its key as its `path`."""
        history = {os.path.abspath(entry.path): entry for entry in known_runs()}
        keys, entries, refused = {}, [], []
        for key, path in self.keys().items():
            try:
                self.checked(path)
            except ProctorError as error:
                refused.append(ListedRun(key, "damaged", problem=str(error)))
            else:
                place = os.fspath(path)
                keys[place] = key
                entries.append(replace(history.get(place, HistoryEntry(place)), path=place))
        return [replace(run, path=keys[run.path]) for run in list_runs(entries)] + refused

    def count_elsewhere(self) -> int:
        """Of the runs that were made from here, those that `--out` put in another place."""
        if not self._is_proctors:
            return 0
        return sum(not Path(entry.path).absolute().is_relative_to(self.path.absolute()) for entry in known_runs())

    def _walk(self) -> Iterator[tuple[str, Path]]:
        for name, path in self._top_level().items():
            if variants := self._variants(path):
                yield from ((f"{name}/{variant}", each) for variant, each in variants.items())
            else:
                yield name, path

    def _top_level(self) -> dict[str, Path]:
        if _has_run_files(self._root):
            return {_key(self._root): self._root}
        return {key: path for key, path in _folders(self._root).items() if self._is_proctors or _has_run_files(path)}

    def _variants(self, path: Path) -> dict[str, Path]:
        return _folders(path) if self._is_inside(path) and find_group(path) else {}

    def _is_inside(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._root)


def _has_run_files(path: Path) -> bool:
    return any(os.path.lexists(path / name) for name in _RUN_FILES)


def _folders(path: Path) -> dict[str, Path]:
    with contextlib.suppress(OSError):
        return {_key(entry): Path(entry) for entry in os.scandir(path) if entry.is_symlink() or entry.is_dir()}
    return {}


def _key(path: Path | os.DirEntry[str]) -> str:
    """A name on disk need not be text."""
    return os.fsencode(path.name).decode(errors="backslashreplace")
