"""The texts in an answer. A key of a structured answer comes from its schema, so it is not something that was said."""

from collections.abc import Iterator

from .._util.values import as_text, plain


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
