"""Quotes two long values so that a reader can see where they differ."""

from .values import plain, scrub, shorten

_HEAD = 30
_LEAD = 30


def excerpts(first: str, second: str, limit: int) -> tuple[str, str]:
    """Both cut to about `limit` characters. If that would hide their first difference, what they share is left out."""
    first, second = scrub(first), scrub(second)
    if max(len(first), len(second)) <= limit:
        return first, second
    from rapidfuzz.distance import Prefix

    agreed = Prefix.similarity(first, second)
    if first == second or agreed <= max(limit - _LEAD, _HEAD + _LEAD):
        return shorten(first, limit), shorten(second, limit)
    start = agreed - _LEAD
    head = f"{first[:_HEAD]}… [the same to character {start:,}] …"
    return head + shorten(first[start:], limit), head + shorten(second[start:], limit)


def show_both(first: object, second: object, limit: int = 200) -> tuple[str, str]:
    """As `values.show` quotes each of them."""
    one, other = repr(scrub(plain(first))), repr(scrub(plain(second)))
    if one[:1] + other[:1] in ("'\"", "\"'") and min(len(one), len(other)) > limit:
        # Only one has an apostrophe, so Python chose other quotes for it. That is not where they differ.
        one, other = f"'{one[1:-1]}'", f"'{other[1:-1]}'"
    return excerpts(one, other, limit)


def expected_and_got(expected: object, actual: object) -> str:
    return "expected {}, got {}".format(*show_both(expected, actual))
