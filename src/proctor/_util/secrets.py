"""Keeps the values of secret environment variables out of everything that is stored or shown."""

import os
import re

import msgspec

MARK = "[secret:"
_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH|AUTHORIZATION|HEADERS?)(?:_|$)", re.I)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Shorter values ("true", "1024") are settings, and hiding them would garble ordinary text.
_SHORTEST = 8
_PLACEHOLDERS = ("password", "postgres", "changeme")
_NAMES_A_FIELD = re.compile(r"(?:SORT|PARTITION|PRIMARY|CACHE|INPUT|OUTPUT|MEMORY|STATE)_KEY$", re.I)

_names: dict[str, str] = {}
_encoded: list[bytes] = []
_variables = -1


def refresh() -> None:
    """Read the environment again. Agents often load their keys while they are imported."""
    global _names, _encoded, _variables
    found = {}
    for name, value in os.environ.copy().items():
        parts = _URL_PASSWORD.findall(value)
        if _NAME.search(name) and not (_NAMES_A_FIELD.search(name) and value.isidentifier() and value.islower()):
            parts += [value.strip(), *re.findall(r"(?i)\b(?:bearer|basic) ([\w.~+/=-]+)", value)]
        found.update({part: name for part in parts if len(part) >= _SHORTEST and part not in _PLACEHOLDERS})
    _names = dict(sorted(found.items(), key=lambda item: -len(item[0])))
    _encoded = [msgspec.json.encode(value.encode(errors="ignore").decode())[1:-1] for value in _names]
    _variables = len(os.environ)


def mask(text: str) -> str:
    """`text` with each secret replaced by the name of its variable."""
    if len(os.environ) != _variables:
        refresh()
    for value, name in _names.items():
        text = text.replace(value, f"{MARK}{name}]")
    return text


def found_in(json: bytes) -> bool:
    if len(os.environ) != _variables:
        refresh()
    return any(map(json.__contains__, _encoded))
