"""A command's variables and working directory. It reads `.env` files itself, to use their keys and to mask them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .._util.errors import ProctorError
from .._util.variables import load_env_file

if TYPE_CHECKING:
    from ..model.report import RunInfo

_PROJECT_MARKERS = (".git", "pyproject.toml", "langgraph.json")


def load_environment(env_file: Path | None, *folders: Path) -> None:
    """`env_file`, or else the nearest `.env` to each folder and to the working directory. What is set already wins."""
    if env_file and not env_file.exists():
        raise ProctorError(f"There is no file {env_file}. Give --env-file the path of a .env file.")
    nearest = (next(_candidates(folder), None) for folder in (*folders, Path()))
    for file in [env_file] if env_file else dict.fromkeys(filter(None, nearest)):
        load_env_file(file, is_fallback=env_file is None)


def load_environment_of(run: "RunInfo", env_file: Path | None) -> None:
    """The files that a stored run had."""
    from ..agents.langchain.project import find_project

    _load_suites_files(run, env_file)
    if project := find_project(run.agent, run.directory):
        project.load_environment()


def load_environment_of_group(path: Path, env_file: Path | None) -> "RunInfo":
    """The files that all its runs had. A project's own are for that variant alone. Returns one run's manifest."""
    from ..store.folder import RunFolder
    from ..store.group import read_group

    run = RunFolder.open(path / next(iter(read_group(path).variants.values()))).info
    _load_suites_files(run, env_file)
    return run


def return_to_directory_of(run: "RunInfo") -> Path | None:
    """Move to the directory that a stored run began in. Returns the one that was left, if any."""
    started_in = Path(run.directory)
    if not started_in.is_dir() or started_in.samefile("."):
        return None
    left = Path.cwd()
    os.chdir(started_in)
    return left


def _load_suites_files(run: "RunInfo", env_file: Path | None) -> None:
    folder = Path(run.directory)
    load_environment(env_file, (folder / run.settings.get("source", "suite")).parent, folder)


def _candidates(folder: Path) -> Iterator[Path]:
    """Upwards as far as the project's root. Outside a project, a file further up may be anyone's."""
    folder = Path(os.path.abspath(folder))
    chain = [folder, *folder.parents]
    is_root = [any((each / marker).exists() for marker in _PROJECT_MARKERS) for each in chain]
    depth = is_root.index(True) if any(is_root) else 0
    return (each / ".env" for each in chain[: depth + 1] if (each / ".env").is_file())
