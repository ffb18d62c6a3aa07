"""Lines up two answers for a comparison as text, so that the names of fields cannot make them look alike."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping

from .._util.values import as_text, plain
from ..model.texts import split_at_keys

Pair = tuple[str, str]

_JSON_MARKS = re.compile(r"""```(?:json)?|[][{}"]|(?<!\w)'|'(?!\w)|,(?!\d)""")
_GOT_FILLER, _WANT_FILLER = "ᚠ", "ᚢ"
"""Letters that no answer is likely to hold."""


def texts_to_compare(actual: object, expected: object) -> Pair:
    """A key that both have is left out. Any other key is a difference, and matches nothing on the other side."""
    got, want = plain(actual), plain(expected)
    if isinstance(got, dict) and isinstance(want, dict) and want:
        return _joined(_by_key(got, want))
    if isinstance(got, list) and isinstance(want, list) and want:
        return _joined(itertools.starmap(texts_to_compare, itertools.zip_longest(got, want, fillvalue="")))
    texts = as_text(got), as_text(want)
    (got_text, got_fields), (want_text, want_fields) = map(_split, texts)
    if not (got_fields or want_fields):
        return texts
    prose = _without_marks(got_text), _without_marks(want_text)
    return _joined([prose, *_by_key(_gathered(got_fields), _gathered(want_fields))])


def _split(text: str) -> tuple[str, list[Pair]]:
    """Without escapes, which would hide the keys of JSON that is itself a value."""
    return split_at_keys(text.replace('\\"', '"').replace("\\n", " "))


def _by_key(got: Mapping[str, object], want: Mapping[str, object]) -> Iterator[Pair]:
    for key in {**want, **got}:
        if key not in got:
            yield "", re.sub(r"\S", _WANT_FILLER, key)
        elif key not in want:
            yield re.sub(r"\S", _GOT_FILLER, key), ""
        yield texts_to_compare(got.get(key, ""), want.get(key, ""))


def _gathered(fields: list[Pair]) -> dict[str, str]:
    """A key comes more than once in a list of objects."""
    values: dict[str, list[str]] = {}
    for key, value in fields:
        values.setdefault(key, []).append(_without_marks(value))
    return {key: " ".join(texts) for key, texts in values.items()}


def _without_marks(text: str) -> str:
    return _JSON_MARKS.sub(" ", text)


def _joined(pairs: Iterable[Pair]) -> Pair:
    got, want = zip(*pairs, strict=True)
    return " ".join(got), " ".join(want)
