"""Detects a regular expression that matches every text, and so checks nothing."""

import re

_CAN_REJECT = re.compile(r"\(\?<?!|\(\?\(|\(\?>|\\B|[*+?}]\+")
_START = re.compile(r"(?<![\[\\])\^|\\A")
_END = re.compile(r"(?<!\\)\$|\\[Zz]")
_ANYTHING = re.compile(r"(\(\?[a-z]+\))?(\^|\\A)\(?(?P<any>\.|\[\\s\\S\]|\[\\S\\s\])\*\??\)?(\$|\\Z)")


def matches_everything(pattern: re.Pattern[str]) -> bool:
    """One that matches the empty text finds it in any other, unless it is tied to both ends or looks around."""
    text = pattern.pattern
    if _CAN_REJECT.search(text) or not pattern.search(""):
        return False
    if not (_START.search(text) and _END.search(text)):
        return True
    whole = _ANYTHING.fullmatch(text)
    return bool(whole and (whole["any"] != "." or pattern.flags & (re.DOTALL | re.MULTILINE)))
