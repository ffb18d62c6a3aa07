"""Masks the passwords and keys in a log. Production has secrets that this process was never given."""

import re
from collections.abc import Iterator
from typing import cast

from ..._util import secrets
from ..._util.request_keys import holds_a_key
from ..._util.values import map_texts, to_json
from .recorder import ImportedTrace

_ASSIGNMENT = re.compile(
    r"""(?<![\w-]) (?P<name> [\w-]{0,40}? (?:pass(?:word|wd|phrase|code)|pwd|secret|key|token|auth|authorization) )
        (?: (?:\\*["'])? [ ]*[:=][ ]* | [ ](?:is|to):?[ ] )
        (?: (?P<quote>\\*["'`]) (?P<quoted>[^\n]{1,500}?) (?P=quote)
          | (?:(?:bearer|basic)[ ])? (?P<bare>[^\s"'`\\,;&()\[\]{}<>]*[^\s"'`\\,;&()\[\]{}<>.:?]) (?![\w(\[])
        )""",
    re.IGNORECASE | re.VERBOSE,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?:[\w+/=\s]|\\+[rn])+)")
_PASSWORD_NAME = re.compile(r"(?i)(?:pass(?:word|wd|phrase|code)|pwd)$")
_SIGN = re.compile(r"pass[wpc]|pwd|secret|key|token(?!s)|auth|://")


def without_secrets(imported: ImportedTrace) -> ImportedTrace:
    """A secret is masked where it is named as one, and throughout its trace unless it could be an ordinary word."""
    json = to_json(imported)
    secrets.read_text(json)
    if not _SIGN.search(json.decode().lower()):
        return imported
    found: dict[str, str] = {}

    def mask_named(text: str, field: str) -> str:
        if _is_secret(field, text):
            found[text.rpartition(" ")[2] if holds_a_key(field) else text] = field
            return secrets.mask_of(field)
        for name, start, end in sorted(_places(text), key=lambda place: -place[1]):
            found[text[start:end]] = name
            text = text[:start] + secrets.mask_of(name) + text[end:]
        return text

    masked = map_texts(imported, mask_named)
    if distinct := {value: name for value, name in found.items() if _is_distinct(value)}:
        masked = map_texts(masked, lambda text, field: secrets.mask_these(text, distinct))
    return cast(ImportedTrace, masked)


def _places(text: str) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each secret that the text names. They do not overlap."""
    if not _SIGN.search(text.lower()):
        return
    places = [("key", *key.span(1)) for key in _PRIVATE_KEY.finditer(text)]
    places += [("password", *url.span(1)) for url in secrets.URL_PASSWORD.finditer(text)]
    for match in _ASSIGNMENT.finditer(text):
        part = "quoted" if match["quoted"] else "bare"
        # With no quotes it may be a word, as in "the password is wrong", or a variable.
        is_value = part == "quoted" or re.search(r"[\d!@#%^*]", match[part])
        if is_value and _is_secret(match["name"], match[part]):
            places.append((match["name"], *match.span(part)))
    end = 0
    for place in sorted(places, key=lambda place: place[1]):
        if place[1] >= end:
            end = place[2]
            yield place


def _is_secret(name: str, value: str) -> bool:
    if not name or not value.strip() or value.startswith(secrets.MARK):
        return False
    if _PASSWORD_NAME.search(name):
        return not (name.lower().endswith("pwd") and value.startswith("/"))  # A working directory.
    return bool(secrets.SECRET_FIELD.search(name) or holds_a_key(name)) and _is_distinct(value)


def _is_distinct(value: str) -> bool:
    """Whether it could not be a word or a number that the trace holds for another reason."""
    return len(value) >= 6 and not re.fullmatch(r"[a-z_ ]{,12}|[A-Z][a-z]{,12}|\d{,7}", value)
