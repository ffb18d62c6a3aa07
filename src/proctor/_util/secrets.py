"""Keeps secret environment variables, and the keys that requests carry, out of everything that is stored or shown.

A value stays secret for the life of the process, also after its variable has been overwritten or removed. Only where
requests carry more keys than _LASTING_KEYS, as with a fresh token for each, are the least recently used forgotten.
"""

import contextlib
import functools
import itertools
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from . import request_keys
from .private import watch_environment

MARK = "[secret:"

_SECRET_NAME = re.compile(
    r"""(?: (?:KEYS?|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTH|AUTHORIZATION|HEADERS?|COOKIE)
            \d* (?:_|$)
          | (?:_|^|DB|PG) PASS _?\d* $
          | _ (?:PWD|PW|PAT) _?\d* $
          | (?:_|^|DB|PG) (?:PASS|PWD) _ (?:PROD|PRODUCTION|LIVE|STAGE|STAGING|DEV|TEST|QA|LOCAL) _?\d* $
          | (?:_|^) (?:CONN(?:ECTION)?_?STR(?:ING)?S?|DSN|WEBHOOK(?:_URL)?) _?\d* $
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# These also name settings, so the value decides.
_DOUBTFUL_NAME = re.compile(r"(?i)(?:TOKENS|PASSWORDS)\d*(?:_|$)|(?:_|^|DB|PG)(?:PASS|PWD|PW|PAT)_")
_NAMES_A_SETTING = re.compile(r"(?i)(?:_|^)(?:MAX|MIN|STOP|SPECIAL|RATE|THRESHOLD|MODEL|FILE|PATH|DIR)(?:_|$)")
SECRET_FIELD = re.compile(r"(?i)(?:secret|pass(?:word|wd|phrase)|pwd|(?:api|private|access|secret|account)[_-]?key)$")
_DOUBTFUL_FIELD = re.compile(r"(?i)(?:key|token|pass|auth|authorization)$")
_NAMES_A_FIELD = re.compile(r"(?:SORT|PARTITION|PRIMARY|CACHE|INPUT|OUTPUT|MEMORY|STATE)_KEYS?$", re.IGNORECASE)
URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_NAMED_PART = re.compile(r"(?i)(?:password|\bpwd|(?:account|access|api)[_-]?key|token|secret|\bsig)=([^;&,\s]+)")
_BRACED_PASSWORD = re.compile(r"(?i)(?:password|\bpwd)=\{([^{}]+)\}")
_QUERY_KEY = re.compile(r"(?i)[?&](?:[a-z]+[_-])?key=([^;&,#\s]+)")
_CREDENTIAL = re.compile(r"(?i)\b(?:bearer|basic) ([\w.~+/=-]+)")
_ISSUED_KEY = re.compile(
    rb"Bearer ([\w.~+/-]{19,}\w)|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}|A[KS]IA[A-Z\d]{16}"
    rb"|(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|lsv2_|xox[abpr]-|AIza|hf_|gsk_|xai-|tvly-|whsec_)[\w-]{20,}"
)
_RANDOM_PART = re.compile(r"[A-Za-z\d]{12}")
# As an option, these as often name a field, a record or a word, so the value decides.
_DOUBTFUL_OPTION = re.compile(r"(?i)(?:keys?|tokens?|headers?)\d*(?:_|$)")
_RANDOM_OPTION = re.compile(r"(?=[A-Za-z\d]{8})[A-Za-z]*\d+[A-Za-z]|[A-Za-z\d]{20}")
_PATTERN_OPTION = re.compile(r"(?i)(?:patterns?|regex|replay_ignore)$")
_IN_A_WORD = re.compile(rb"(?<!\\)[\w-]\Z")
# Shorter values ("true", "1024") are settings, and hiding them would garble ordinary text.
_SHORTEST = 8
_SHORTEST_TOKEN_AS_USER = 16
_LASTING_KEYS = 32
_RECENT_KEYS = 1024
_PLACEHOLDERS = ("password", "postgres", "changeme")
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_CONTROL_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}


class _Secret(NamedTuple):
    value: str
    name: str
    anchor: str
    """A part that no escaping changes. Looking for it is far quicker than the full pattern."""


_lock = threading.RLock()
_names: dict[str, str] = {}
_secrets: list[_Secret] = []
_is_watching = False
_lasting: set[str] = set()
"""The header values and queries whose keys are in `_names`."""
_recent: dict[str, list[_Secret]] = {}
"""The keys of later ones, with the last used at the end."""


def known() -> dict[str, str]:
    """The name of its variable, by secret."""
    if not _is_watching:
        _watch()
    return _names


def learn(names: Mapping[str, str]) -> None:
    """Take in more secrets, such as those that another process knows."""
    global _names, _secrets
    with _lock:
        new = {value: name for value, name in names.items() if value not in _names}
        if not new:
            return
        more = [_secret(form, name) for value, name in new.items() for form in (value, *_base64_forms(value))]
        # Both are replaced and not changed, as other threads may be reading them. The longest are masked first.
        _secrets = sorted([*_secrets, *more], key=lambda secret: -len(secret.value))
        _names = _names | new


def mask(text: str) -> str:
    """`text` with each secret, escaped or not, replaced by the name of its variable."""
    if not _is_watching:
        _watch()
    for secret in _all_secrets():
        if secret.anchor in text:
            text = mask_of(secret.name).join(_pattern(secret.value).split(text))
    return text


def mask_these(text: str, names: Mapping[str, str]) -> str:
    """The same for values that are not to be remembered."""
    for value in sorted(names, key=len, reverse=True):
        if _secret(value, "").anchor in text:
            text = mask_of(names[value]).join(_pattern(value).split(text))
    return text


def mask_of(name: str) -> str:
    return f"{MARK}{name}]"


def among(text: str) -> dict[str, str]:
    """As `known`, of those in `text`. Whoever has that text can be told them."""
    return {value: name for value, name in known().items() if mask_these(text, {value: name}) != text}


def found_in(json: bytes) -> bool:
    if not _is_watching:
        _watch()
    if not (_secrets or _recent):
        return False
    text = json.decode()
    return any(secret.anchor in text and _pattern(secret.value).search(text) for secret in _all_secrets())


def may_be_in(text: bytes) -> bool:
    """False only if `mask` would change nothing, however `text` is escaped."""
    if not _is_watching:
        _watch()
    return any(secret.anchor.encode() in text for secret in _all_secrets())


def may_forget() -> bool:
    """Whether a key that is known now could be unknown later, so that masking cannot be put off."""
    return bool(_recent)


def _all_secrets() -> list[_Secret]:
    if not _recent:
        return _secrets
    with _lock:
        return [*itertools.chain.from_iterable(_recent.values()), *_secrets]


def read_request(headers: Iterable[tuple[str, str]], query: str) -> None:
    """Learn the keys that a request carries."""
    for name, value in headers:
        if (
            request_keys.holds_a_key(name.removesuffix("s"))
            and value not in _lasting
            and (keys := request_keys.in_header(value))
        ):
            _learn_keys(value, dict.fromkeys(keys, name.lower()))
    if query:
        for name, key in request_keys.in_query(query):
            if key not in _lasting:
                _learn_keys(key, {key: name})


def read_text(json: bytes) -> None:
    """Learn the keys that can be told by their shape."""
    for found in _ISSUED_KEY.finditer(json):
        text = (found[1] or found[0]).decode()
        is_random = _looks_generated(text) and _RANDOM_PART.search(text)
        if is_random and not _IN_A_WORD.search(json[max(0, found.start() - 2) : found.start()]):
            _learn_keys(text, {text: "key"})


def _learn_keys(source: str, keys: dict[str, str]) -> None:
    keys = {key: name for key, name in keys.items() if len(key) >= _SHORTEST and key not in _PLACEHOLDERS}
    if not keys:
        return
    with _lock:
        names = known()  # First, so that a key from the environment goes by its variable's name.
        if len(_lasting) < _LASTING_KEYS:
            learn(keys)
            _lasting.add(source)
            return
        _recent[source] = _recent.pop(source, []) or [_token(key, keys[key]) for key in keys if key not in names]
        if len(_recent) > _RECENT_KEYS:
            del _recent[next(iter(_recent))]


def _watch() -> None:
    global _is_watching
    with _lock:
        if not _is_watching:
            watch_environment(read_variable)
            for name, value in os.environ.copy().items():
                read_variable(name, value)
            _is_watching = True


def read_variable(name: str, value: str) -> None:
    """Learn the secrets that a variable holds, whether or not it is set."""
    if name == "PYTEST_CURRENT_TEST":  # It holds a case's id, which may look like anything.
        return
    parts = [*_url_credentials(value), *_NAMED_PART.findall(value), *_BRACED_PASSWORD.findall(value)]
    parts += filter(_looks_generated, _QUERY_KEY.findall(value))
    if any("%" in part for part in parts):
        from urllib.parse import unquote

        parts += map(unquote, parts.copy())
    is_field_name = _NAMES_A_FIELD.search(name) and re.fullmatch(r"[a-z_][a-z\d_, ]*", value)
    if _SECRET_NAME.search(name) and not is_field_name:
        parts += [value.strip(), *_CREDENTIAL.findall(value)]
        if name.upper().endswith("KEYS"):
            parts += re.split(r"[,;\s]+", value)
    elif _DOUBTFUL_NAME.search(name) and not _NAMES_A_SETTING.search(name):
        parts += filter(_looks_generated, re.split(r"""[,;\s"'\[\]]+""", value))
    parts += _json_credentials(value)
    learn({part: name for part in parts if len(part) >= _SHORTEST and part not in _PLACEHOLDERS})


def read_options(options: object, name: str = "") -> None:
    """Learn the secrets in nested options, or in a partial's arguments. Each text is judged by its key."""
    if isinstance(options, str):
        _read_option(name, options)
    elif isinstance(options, functools.partial):
        read_options([options.args, options.keywords])
    elif isinstance(options, Mapping):
        for key, value in options.items():
            read_options(value, str(key))
    elif isinstance(options, list | tuple):
        for value in options:
            read_options(value, name)


def _read_option(name: str, value: str) -> None:
    if _PATTERN_OPTION.search(name):  # Such as `token=\w+`, which describes a secret and holds none.
        return
    if _DOUBTFUL_OPTION.search(name) and not SECRET_FIELD.search(name):
        is_a_key = _RANDOM_OPTION.search(value) or (
            request_keys.holds_a_key(name.removesuffix("s")) and _looks_generated(value)
        )
        if not is_a_key or request_keys.NOT_A_KEY_NAME.search(name.lower()):
            name = "option"
    read_variable(name.replace("-", "_") or "option", value)
    read_text(value.encode(errors="ignore"))


def _looks_generated(text: str) -> bool:
    """Letters and digits together, unlike a word or a number."""
    return any(map(str.isdigit, text)) and sum(map(str.isalpha, text)) > 1


def _url_credentials(value: str) -> Iterator[str]:
    """A password, even with an @ or a / that should have been escaped, and a token in the place of the user."""
    yield from URL_PASSWORD.findall(value)
    for web, address in re.findall(r"(?i)(https?|wss?)?://((?:(?!(?:https?|wss?)?://)\S)+)", value):
        user, _, password = address.rpartition("@")[0].partition(":")
        is_host = "." in user or user == "localhost" or password.endswith("/")
        is_port = web and is_host and re.match(r"\d{1,5}[/?,]", password)
        if is_port or re.search(r"[/?\[]", user):  # The @ is in the path.
            continue
        yield password
        if len(user) >= _SHORTEST_TOKEN_AS_USER and "@" not in user and _looks_generated(user):
            yield user


def _json_credentials(value: str) -> list[str]:
    if not value.lstrip().startswith(("{", "[")):
        return []
    import json

    fields: list[tuple[str, object]] = []
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(value, object_pairs_hook=fields.extend, strict=False)
    found = []
    for field, text in fields:
        if not isinstance(text, str):
            continue
        if SECRET_FIELD.search(field) or (_DOUBTFUL_FIELD.search(field) and _looks_generated(text)):
            found += [text.strip(), *_CREDENTIAL.findall(text)]
    return found


def _secret(value: str, name: str) -> _Secret:
    return _Secret(value, name, max(re.findall("[A-Za-z0-9]+", value), key=len, default=""))


def _token(value: str, name: str) -> _Secret:
    """Tokens from one service often begin alike, so the anchor is taken from the end."""
    return _secret(value[-32:], name)._replace(value=value)


def _base64_forms(value: str) -> Iterator[str]:
    """The characters that depend on `value` alone, at each of its three alignments in a longer text."""
    import binascii

    data = value.encode(errors="ignore")
    for offset in range(3):
        whole_groups = data[offset : len(data) - (len(data) - offset) % 3]
        if len(whole_groups) >= _SHORTEST - 2:
            yield binascii.b2a_base64(whole_groups, newline=False).decode()


@functools.lru_cache(maxsize=_RECENT_KEYS)
def _pattern(value: str) -> re.Pattern[str]:
    return re.compile("".join(map(_spellings, value)))


def _spellings(char: str) -> str:
    """A pattern for the character as itself, or as a URL, JSON, Python or HTML escapes it, once or more."""
    if char.isascii() and char.isalnum():
        return char
    encoded = char.encode(errors="surrogatepass")
    utf16 = char.encode("utf-16-be", errors="surrogatepass").hex()
    backslashes = r"\\{1,8}"
    escaped = [
        "".join(f"%(?:25){{0,2}}{byte:02x}" for byte in encoded),
        "".join(f"{backslashes}x{byte:02x}" for byte in encoded),
        "".join(f"{backslashes}u{utf16[start : start + 4]}" for start in range(0, len(utf16), 4)),
        f"{backslashes}(?:x|u0*){ord(char):02x}",
        f"&#0*{ord(char)};",
        f"&#x0*{ord(char):x};",
    ]
    if char in _ENTITIES:
        escaped.append(f"&{_ENTITIES[char]};")
    if char in _CONTROL_ESCAPES:
        escaped.append(backslashes + _CONTROL_ESCAPES[char])
    if char == " ":
        escaped.append(r"\+")
    return rf"(?:(?i:{'|'.join(escaped)})|\\{{0,7}}{re.escape(char)})"
