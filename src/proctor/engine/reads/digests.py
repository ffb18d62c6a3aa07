"""Digests of values that are the same on every machine and at every start."""

import datetime
import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import PurePath
from types import FunctionType
from typing import Any

import msgspec

from ..._util import secrets
from ..._util.classes import class_names, name_of
from ..definitions import digest_of_definition
from ..fingerprint import attributes_of, is_volatile_number
from ..own_code import code_objects, digest, is_own_module

_SECRET_NAME = re.compile(r"(?<![a-z])(?:(?<!answer_)key|token|pass)$", re.IGNORECASE)
_SMALL_NUMBER = re.compile(r"\d{1,3}|\d{0,3}\.\d+")
_LOCAL_NAME = re.compile(
    r"(?<![a-z])(?:port|pid|id|host|url|uri|dsn|endpoint|home|cache|tmp|tmpdir)$|^PYTEST_|^PATH$", re.IGNORECASE
)
_GRADING_ID = re.compile(r"(?:model|judge|rubric|prompt|grader|scorer|dataset)_id$", re.IGNORECASE)
_SERVICE_FIELD = re.compile(r"(?:^|_)(?:(?:base|api|db|database)_ur[il]|api_base|dsn|host|port)$", re.IGNORECASE)
"""Inside data, a field such as `url` or `id` is as likely to be part of a right answer."""
_ADDRESS_OR_DATE = re.compile(r"[\w+]+://\S*|\d{4}-\d\d-\d\d[T \d:.+Z-]*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?![T _-]\d\d)")
_VOLATILE = re.compile(
    rb"(?:(?<=localhost)|(?<=\.\d)):\d{4,5}\b|0x[0-9a-f]{6,}|[0-9a-f][0-9a-f-]{31,}|\d\d:\d\d:\d\d\.\d+"
    rb"|20\d\d-?[01]\d-?[0-3]\d[T _-]\d\d[:-]?\d\d[:.\d-]*"
    rb'|(?<=")/[^\s"]*/|(?<=[/"])tmp\w{8}\b'
)
"""Local ports, addresses, UUIDs, clock readings, the folders of absolute paths, and temporary names."""
_MAX_SETTINGS_BYTES = 100_000
"""Anything longer is data, which holds nothing of the machine."""
_MAX_CELLS = 1_000_000

_CONTAINERS = {"list", "tuple", "dict", "set", "frozenset", "Enum"}
_TABLES = {"DataFrame", "Series", "ndarray"}
_QUANTITIES = {"Decimal", "Fraction", "timedelta", "range"}
_PROMPTS = {"Template", "BasePromptTemplate", "BaseMessagePromptTemplate", "BaseMessage"}
_PROMPT_FIELDS = ("template", "messages", "prompt", "content")
_LIBRARY_DATA = {"Pattern", "RawConfigParser", "mappingproxy", *_TABLES, *_QUANTITIES, *_PROMPTS}


def digest_of_scalar(name: str, value: object) -> str | None:
    """None if it says where or when the run takes place.

    Of a secret, only whether there is one: a scorer that has no key often skips its judge.
    """
    if (_LOCAL_NAME.search(name) and not _GRADING_ID.search(name)) or isinstance(value, datetime.date):
        return None
    if _is_secret(name, value):
        return "set" if value else "unset"
    if isinstance(value, int | float) and _looks_random(value):
        return None
    if isinstance(value, PurePath):
        value = str(value)
    if isinstance(value, str):
        if _is_folder(value) or _ADDRESS_OR_DATE.fullmatch(value):
            return None
        value = _DATE.sub("", value)
    return digest_of_data(value, lambda _: None)


def digest_of_data(value: object, on_object: Callable[[object], None]) -> str | None:
    """`on_object` is given each function or other object inside it. None if it holds itself, or is changing."""

    of_code = functools.cache(digest_of_code)

    def encode_object(each: object) -> object:
        on_object(each)
        return _as_data(each, of_code)

    try:
        try:
            text = msgspec.json.encode(value, enc_hook=encode_object, order="deterministic")
            if len(text) < _MAX_SETTINGS_BYTES:
                text = msgspec.json.encode(_portable(msgspec.json.decode(text)))
        except (TypeError, ValueError, OverflowError):  # It has keys or numbers that JSON does not.
            text = ascii(value).encode()
    except RuntimeError:
        return None
    if len(text) < _MAX_SETTINGS_BYTES:
        text = _VOLATILE.sub(b"", secrets.mask(text.decode()).encode())
    return digest(text)


def digest_of_code(code: Any) -> str:
    """Of a function or class that is held as a value. A class may be a judge's schema, whose docstring is a prompt."""
    source = digest_of_definition(code)
    docstring = code.__doc__ if source and isinstance(code, type) and hasattr(code, "model_fields") else None
    return digest(ascii([source or code.__name__, docstring and docstring.split()]).encode())


def is_data(value: object) -> bool:
    """Whether all that it holds can be digested as one value."""
    names = class_names(value)
    return bool(names & _CONTAINERS or (names & _LIBRARY_DATA and not is_own_module(type(value).__module__)))


def _is_secret(name: str, value: object) -> bool:
    """Not `MIN_PASS=0.8`."""
    if isinstance(value, int | float):
        return False
    is_number = isinstance(value, str) and _SMALL_NUMBER.fullmatch(value)
    return bool(secrets.SECRET_FIELD.search(name) or (_SECRET_NAME.search(name) and not is_number))


def _looks_random(number: float) -> bool:
    """Not 1e-9, 2/3 or infinity."""
    if not is_volatile_number(number) or (isinstance(number, float) and not math.isfinite(number)):
        return False
    if abs(number) > 1e9:
        return True
    is_fraction = any(abs(number * by - round(number * by)) < 1e-11 for by in range(1, 1001))
    return not (is_fraction or float(f"{number:.3g}") == number)


def _is_folder(text: str) -> bool:
    return os.path.isabs(text) and (os.path.isdir(text) or not os.path.splitext(text)[1])


def _portable(data: object) -> object:
    """Plain data without its keys, its services' addresses and this machine's folders."""
    if isinstance(data, dict):
        local = (secrets.SECRET_FIELD, _SERVICE_FIELD)
        return {key: _portable(item) for key, item in data.items() if not any(each.search(key) for each in local)}
    if isinstance(data, list):
        return list(map(_portable, data))
    if isinstance(data, str) and os.path.isabs(data) and os.path.isdir(PurePath(*PurePath(data).parts[:2])):
        return "" if _is_folder(data) else os.path.basename(data)
    return data


def _as_data(value: Any, of_code: Callable[[Any], str]) -> object:
    kind, names = type(value), class_names(value)
    if kind is re.Pattern:
        return [value.pattern, value.flags]
    if issubclass(kind, PurePath | str):
        return str(value)
    if issubclass(kind, int | float):
        return float(value)
    if kind is FunctionType or issubclass(kind, type):  # As in a registry of checks, which no source names.
        return of_code(value)
    if is_own_module(kind.__module__):
        return [of_code(kind), attributes_of(value)]
    if names & _TABLES:
        cells = value.to_numpy() if hasattr(kind, "to_numpy") else value
        return cells.ravel()[:_MAX_CELLS].tolist()
    if names & _QUANTITIES:
        return str(value)
    if "RawConfigParser" in names:
        return {section: dict(value.items(section, raw=True)) for section in value}
    if "mappingproxy" in names:
        return dict(value)
    if "SimpleNamespace" in names:
        return vars(value)
    return _text_of_prompt(value) if names & _PROMPTS else name_of(kind)


def _text_of_prompt(prompt: object) -> object:
    attributes = attributes_of(prompt)
    if isinstance(render := attributes.get("root_render_func"), FunctionType):  # Jinja keeps only what it compiled.
        return [text for code in code_objects(render.__code__) for text in code.co_consts if isinstance(text, str)]
    return [attributes.get(name) for name in _PROMPT_FIELDS]
