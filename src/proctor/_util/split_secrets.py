"""Finds a secret that a stream gives in parts. No mask would find it in any one of them."""

from collections import defaultdict

from . import secrets

_Place = tuple[object, ...]


def splits_a_secret(events: object) -> bool:
    """Whether the texts that follow each other in one place of these events make up a secret."""
    texts: dict[_Place, list[str]] = defaultdict(list)

    # Choices and tool calls may take turns, each under its index. But some servers number their tokens in that way.
    def collect(value: object, place: _Place, indexes: _Place) -> None:
        if isinstance(value, str):
            texts[place].append(value)
            if indexes:
                texts[place, indexes].append(value)
        elif isinstance(value, dict):
            if isinstance(index := value.get("index"), int | str):
                indexes = (*indexes, index)
            for name, item in value.items():
                collect(item, (*place, name), indexes)
        elif isinstance(value, list):
            for item in value:
                collect(item, place, indexes)

    collect(events, (), ())
    return any(map(_make_up_a_secret, texts.values()))


def _make_up_a_secret(parts: list[str]) -> bool:
    if len(parts) < 2 or not _holds_a_secret("".join(parts)):
        return False
    return _holds_a_secret("".join(map(secrets.mask, parts)))


def _holds_a_secret(text: str) -> bool:
    return secrets.mask(text) != text
