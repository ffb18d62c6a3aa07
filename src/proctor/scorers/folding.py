"""Text without the differences that only typesetting makes."""

import unicodedata

_PLAIN_FORMS = {
    **dict.fromkeys(map(ord, "‘’‚‛′ʼ‹›"), "'"),
    **dict.fromkeys(map(ord, "“”„‟″«»"), '"'),
    **dict.fromkeys(map(ord, "‐‑‒–—―−"), "-"),
    ord("⁄"): "/",
    # A soft hyphen, spaces with no width, and marks of direction.
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff")),
}


def plain_forms(text: str) -> str:
    """With straight quotes, hyphens for dashes, ordinary spaces and no ligatures."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text.translate(_PLAIN_FORMS)).translate(_PLAIN_FORMS)


def fold(text: str, *, keep_case: bool = False) -> str:
    """The same, in one letter case, and with one space wherever there is white space."""
    text = plain_forms(text)
    return " ".join((text if keep_case else text.casefold()).split())
