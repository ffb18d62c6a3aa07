"""The texts in an answer. A key of a structured answer comes from its schema, so it is not something that was said."""

import re
from collections.abc import Iterator

from .._util.values import as_text, plain

_KEY = re.compile(r"""(?<=[{,])\s*("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')\s*:""")
_OBJECT = re.compile(rf"\{{(?={_KEY.pattern})")
_ONLY_OBJECTS = re.compile(rf"\s*+(?:```\w*)?[\s\[]*{_OBJECT.pattern}")


def texts_in(answer: object) -> list[str]:
    """What an answer says: each value of a structured one, without the names of its fields."""
    if type(answer) is str:
        return [answer]
    return [as_text(value) for value, is_key in _leaves(plain(answer)) if not is_key]


def data_keys_in(answer: object) -> list[str]:
    """The keys that do not look like the names of fields, such as people's names or addresses."""
    if type(answer) is str:
        return []
    keys = (as_text(value) for value, is_key in _leaves(plain(answer)) if is_key)
    return [key for key in keys if not (key.isidentifier() and key.lstrip("_")[:1].islower())]


def split_at_keys(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text before the first key of a JSON object in it, and each key with the text up to the next.

    It is not parsed, since a model's JSON may be cut short, hold LaTeX, or have Python's quotes.
    """
    if "{" not in text or not (opening := _OBJECT.search(text)):
        return text, []
    brace, *parts = _KEY.split(text[opening.start() :])
    keys = (quoted[1:-1] for quoted in parts[::2])
    return text[: opening.start()] + brace, list(zip(keys, parts[1::2], strict=True))


def without_keys(text: str) -> str:
    before, fields = split_at_keys(text)
    return "\n".join([before, *(value for _, value in fields)])


def is_json_text(answer: object) -> bool:
    """Whether it is a text that opens with an object, and not prose or code that has one in it."""
    return type(answer) is str and "{" in answer and _ONLY_OBJECTS.match(answer) is not None


def _leaves(data: object) -> Iterator[tuple[object, bool]]:
    """Each with whether it is a key."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield key, True
            yield from _leaves(value)
    elif isinstance(data, list):
        for value in data:
            yield from _leaves(value)
    else:
        yield data, False
