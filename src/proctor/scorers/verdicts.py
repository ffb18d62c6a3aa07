"""Reads a judge's verdict out of its reply."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._util.values import as_text, shorten, show
from ..model.texts import texts_in
from ..model.thinking import without_thinking

_OPENING = re.compile(r"""\{\s*(?:["'“]|\w+\s*:)""")
_SCORE_KEY = re.compile(r"""[{,"'”\n]\s*["'“]?score["'”]?\s*:""")
_PLAIN_SCORE = re.compile(r"""\s*["']?(?:\d?\.?\d+|true|false)["']?\s*(?:\}|,(?!\d)|\n)""", re.IGNORECASE)
_LONGEST_REPAIRED = 10_000
_MOST_REPAIRS = 50


class UnclearVerdict(Exception):
    """The judge gave no grade, which says nothing about the agent."""


class _Found(NamedTuple):
    verdict: dict[str, Any]
    start: int
    end: int
    repaired_score: str = ""
    """For one that was not quite JSON, the letters and digits of its score's key and value."""


def read_verdict(reply: str, material: object) -> tuple[float, str]:
    """The judge's own grade: not one that it quotes from `material`, tries out, or mentions in passing."""
    text = trimmed_reply(reply)
    own = [found for found in _verdicts(text) if not _is_quoted(found, material)]
    closing = [found for found in own if not text[found.end :].strip(" .")]
    on_own_line = [found for found in own if text[: found.start].rpartition("\n")[2].strip() in ("", "```json")]
    agreed = all(found.verdict["score"] == own[0].verdict["score"] for found in own)
    if not (closing or (on_own_line and agreed)):
        raise UnclearVerdict(f"the judge gave no clear verdict of its own: {show(reply, 300)}")
    verdict = (closing or on_own_line)[-1].verdict
    score = verdict["score"]
    if isinstance(score, str) and re.fullmatch(r"[01](\.\d+)?", score):
        score = float(score)
    if not isinstance(score, int | float) or not 0 <= score <= 1:
        raise UnclearVerdict(f"the judge's score is not a number from 0 to 1: {show(score)}")
    return float(score), shorten(as_text(verdict.get("reason", "")), 2000)


def trimmed_reply(reply: str) -> str:
    """Without its thinking or a closing Markdown fence, so that a verdict at its end is the very last thing in it."""
    text: str = without_thinking(reply)
    return text.strip().removesuffix("```").strip()


def _is_quoted(found: _Found, material: object) -> bool:
    """A quotation may leave keys out, but a verdict with a reason of its own is no quotation."""
    if any(_normalized(found.verdict).items() <= _normalized(other).items() for other in _verdicts_within(material)):
        return True
    # A repair cannot tell where a reason ends, so a score that the agent wrote may have come along inside it.
    texts = texts_in(material) if found.repaired_score else ()
    return any(found.repaired_score in alphanumeric(text) for text in texts if _SCORE_KEY.search(text))


def _normalized(verdict: dict[str, Any]) -> dict[str, Any]:
    """A quotation may differ in its escapes and its quote marks."""
    return {key: alphanumeric(value) if isinstance(value, str) else value for key, value in verdict.items()}


def alphanumeric(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _verdicts(text: str, *, nested: bool = False) -> Iterator[_Found]:
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_with_one_score)
    end = repairs = 0
    for opening in _OPENING.finditer(text) if "score" in text else ():
        start = opening.start()
        if start < end and not nested:
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            repairs += 1
            if repairs <= _MOST_REPAIRS and (found := _repaired(text, start)):
                end = found.end
                yield found
        else:
            if "score" in value:
                yield _Found(value, start, end)


def _with_one_score(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A second score may have come in with a quotation."""
    if len({repr(value) for key, value in pairs if key == "score"}) > 1:
        raise ValueError("two scores")
    return dict(pairs)


def _repaired(text: str, start: int) -> _Found | None:
    """Nearly JSON, such as LaTeX in a string or a trailing comma. It must be whole, and hold one plain score."""
    depth = 0
    for brace in re.finditer(r"[{}]", text[start : start + _LONGEST_REPAIRED]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            break
    source = text[start : start + brace.end()]
    keys = list(_SCORE_KEY.finditer(source))
    if depth or len(keys) != 1 or not (score := _PLAIN_SCORE.match(source, keys[0].end())):
        return None
    import json_repair

    try:
        value = json_repair.loads(source, skip_json_loads=True)
    except (ValueError, RecursionError):
        return None
    if not (isinstance(value, dict) and "score" in value):
        return None
    return _Found(value, start, start + len(source), alphanumeric(f"score{score[0]}"))


def _verdicts_within(data: object) -> Iterator[dict[str, Any]]:
    if isinstance(data, str):
        yield from (found.verdict for found in _verdicts(data, nested=True))
    elif isinstance(data, dict | list):
        if isinstance(data, dict) and "score" in data:
            yield data
        for item in data.values() if isinstance(data, dict) else data:
            yield from _verdicts_within(item)
