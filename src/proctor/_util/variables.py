"""Sets environment variables from a user's files. What is set already wins, and every secret in them is masked."""

import io
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from . import secrets
from .errors import ProctorError

_FALLBACKS = "PROCTOR_ENV_FALLBACKS"
"""Marks the variables that a project's own settings may replace. It is a variable, so that children inherit it."""


def load_env_file(file: Path, *, is_fallback: bool) -> None:
    """`is_fallback` is for a file that was found and not named."""
    set_variables(read_env_file(file), is_fallback=is_fallback)


def read_env_file(file: Path, *, expand: bool = True) -> dict[str, str]:
    """`expand` replaces each `${NAME}`."""
    from dotenv.main import DotEnv

    not_text = ProctorError(f"{file} is not text in UTF-8. Save it as that.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise not_text from None
    except OSError as error:
        raise ProctorError(f"{file} cannot be read: {error.strerror}.") from None
    if "\0" in text:  # UTF-16 with no byte order mark.
        raise not_text
    values = DotEnv(None, io.StringIO(text), interpolate=expand, override=False).dict()
    return {name: value for name, value in values.items() if value is not None}


def set_variables(values: Mapping[str, str], *, is_fallback: bool, replace_fallbacks: bool = False) -> None:
    marks = set(os.environ.get(_FALLBACKS, "").split())
    for name, value in values.items():
        secrets.read_variable(name, value)  # It is a secret even if it is not used, as the agent may read the file.
        if name not in os.environ or (replace_fallbacks and _mark(name) in marks):
            try:
                os.environ[name] = value
            except (ValueError, OSError):
                raise ProctorError(f"{name!r} cannot be set as an environment variable. Check its name.") from None
            if is_fallback:
                marks.add(_mark(name))
    if marks:
        os.environ[_FALLBACKS] = " ".join(sorted(marks))


def _mark(name: str) -> str:
    """It goes by the value too, so that a variable which someone has set since is no fallback."""
    return f"{zlib.crc32(os.fsencode(f'{name}={os.environ[name]}')):x}"
