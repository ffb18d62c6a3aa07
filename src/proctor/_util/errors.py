"""The one exception that users are meant to see, and help with wording it."""

from collections.abc import Iterable


class ProctorError(ValueError):
    """Bad input or set-up. The message names the place and the remedy; the CLI prints it and exits with 2."""


def unknown(what: str, given: object, choices: Iterable[str]) -> ProctorError:
    """The error for a name that is not one of `choices`."""
    from difflib import get_close_matches

    valid = list(choices)
    close = get_close_matches(str(given), valid, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return ProctorError(f"Unknown {what} {given!r}.{guess} Choose from: {', '.join(valid)}.")
