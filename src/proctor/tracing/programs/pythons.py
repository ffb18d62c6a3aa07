"""Finds which Python a name stands for, since one before 3.8 cannot be watched."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path

_TOO_OLD = re.compile(r"python(2(\.\d)?|3\.[0-7])m?")


def is_too_old(file: str) -> bool:
    return bool(_TOO_OLD.fullmatch(os.path.basename(os.path.realpath(file))))


def behind_shim(file: str, folder: str, variables: Mapping[str, str]) -> str:
    """The program that a shim of pyenv would run. Any other file stands for itself."""
    start, is_shim, name = file.rpartition("pyenv/shims/")
    if not is_shim:
        return file
    root = f"{start}pyenv"
    for version in (variables.get("PYENV_VERSION") or _chosen_versions(root, folder)).replace(":", " ").split():
        place = glob.escape(f"{root}/versions/{version}")
        for versions in (place, f"{place}.*"):  # 3.12 stands for any 3.12.x.
            if found := glob.glob(f"{versions}/bin/{glob.escape(name)}"):
                return max(found)
    return file


def _chosen_versions(root: str, folder: str) -> str:
    here = Path(os.path.abspath(folder))
    for file in (*(each / ".python-version" for each in (here, *here.parents)), Path(root, "version")):
        try:
            return file.read_text(encoding="latin-1")
        except OSError:
            continue
    return ""
