"""Digests of values that are the same on every machine and at every start."""

import datetime
import os
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import msgspec

from ..._util import secrets
from ..._util.classes import class_names, name_of
from ..fingerprint import attributes_of, is_volatile_number
from ..own_code import digest, is_own_module

_SECRET_NAME = re.compile(r"(?<![a-z])(?:(?:api)?key|token|secret|password|pass|pwd)$", re.IGNORECASE)
_LOCAL_NAME = re.compile(
    r"(?<![a-z])(?:port|pid|(?<!model_)id|host|url|uri|dsn|endpoint|home|cache|tmp|tmpdir)$|^PYTEST_|^PATH$",
    re.IGNORECASE,
)
_ADDRESS_OR_DATE = re.compile(r"[\w+]+://\S*|\d{4}-\d\d-\d\d[T \d:.+Z-]*")
_VOLATILE = re.compile(
    rb"(?:(?<=localhost)|(?<=\.\d)):\d{4,5}\b|0x[0-9a-f]{6,}|[0-9a-f][0-9a-f-]{31,}|\d\d:\d\d:\d\d\.\d+"
    rb'|(?<=")/[^\s"]*/(?:tmp\w{8})?'
)
"""Local ports, addresses, UUIDs, clock readings, and the folders of absolute paths."""
_MAX_SETTINGS_BYTES = 100_000
"""Anything longer is data, which holds nothing of the machine."""
_MAX_CELLS = 1_000_000


def digest_of_scalar(name: str, value: object) -> str | None:
    """None if it is a secret, or says where or when the run takes place."""
    if _LOCAL_NAME.search(name) or isinstance(value, datetime.date):
        return None
    if _SECRET_NAME.search(name) and not isinstance(value, int | float):
        return None
    if isinstance(value, int | float) and is_volatile_number(value):
        return None
    if isinstance(value, PurePath):
        value = str(value)
    if isinstance(value, str):
        is_folder = os.path.isabs(value) and (os.path.isdir(value) or not os.path.splitext(value)[1])
        if is_folder or _ADDRESS_OR_DATE.fullmatch(value):
            return None
    return digest_of_data(value, lambda _: None)


def digest_of_data(value: object, on_object: Callable[[object], None]) -> str | None:
    """`on_object` is given each function or other object inside it. None if it holds itself, or is changing."""

    def encode_object(each: object) -> object:
        on_object(each)
        return _as_data(each)

    try:
        try:
            text = msgspec.json.encode(value, enc_hook=encode_object, order="deterministic")
        except (TypeError, ValueError, OverflowError):  # It has keys or numbers that JSON does not.
            text = ascii(value).encode()
    except RuntimeError:
        return None
    if len(text) < _MAX_SETTINGS_BYTES:
        text = _VOLATILE.sub(b"", secrets.mask(text.decode()).encode())
    return digest(text)


def is_table(value: object) -> bool:
    return not class_names(value).isdisjoint(("DataFrame", "Series", "ndarray"))


def _as_data(value: Any) -> object:
    kind = type(value)
    if kind is re.Pattern:
        return [value.pattern, value.flags]
    if issubclass(kind, PurePath | str):
        return str(value)
    if is_table(value):
        cells = value.to_numpy() if hasattr(kind, "to_numpy") else value
        return cells.ravel()[:_MAX_CELLS].tolist()
    if issubclass(kind, int | float):
        return float(value)
    return attributes_of(value) if is_own_module(kind.__module__) else name_of(kind)
