"""Replaces a file all at once, so that a failed write leaves the old one as it was."""

import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from .._util.errors import ProctorError

_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"))


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    try:
        if _is_stream(path):
            with path.open("wb") as file:
                file.writelines(chunks)
        else:
            _replace(Path(os.path.realpath(path)), chunks)  # A link stays a link.
    except OSError as error:
        raise ProctorError(f"Cannot write {path}: {error.strerror or error}.") from None


def _is_stream(path: Path) -> bool:
    """Such as a pipe or /dev/stdout, which cannot be replaced."""
    return path.parent in _STREAM_FOLDERS or (path.exists() and not path.is_file())


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    exists = path.exists()
    if exists and not os.access(path, os.W_OK):  # A rename would ignore that it is read-only.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".proctor-{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if exists:
                shutil.copymode(path, temporary)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())  # Some file systems report a full disk only here.
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
