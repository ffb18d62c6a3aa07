"""Reads what a scorer returns."""

import itertools
from collections.abc import Container, Mapping
from typing import Any

from msgspec import UNSET

from .._util.values import as_text, plain, shorten, show
from ..model.result import Score
from .base import PASS, Scorer
from .binding import BoundScorer
from .evidence import Evidence

_MAX_REASON = 2000


class BadScore(Exception):
    """A scorer returned something that is not a score."""


def read_scores(scorer: BoundScorer, returned: object, evidence: Evidence) -> dict[str, Score]:
    """The scores in what the scorer returned, by name. Raises BadScore."""
    if returned is PASS or returned is True:
        return {scorer.name: PASS}
    return {name: _with_reason(score, evidence) for name, score in _scores(scorer, returned).items()}


def unused_name(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(each for each in candidates if each not in taken)


def _scores(scorer: BoundScorer, returned: object) -> dict[str, Score]:
    threshold = scorer.pass_threshold
    if returned is None and isinstance(scorer.scorer, Scorer):
        return {}
    if isinstance(returned, Score):
        return {scorer.name: _score(returned.value, threshold, returned.passed, returned.reason)}
    results = _feedback(returned)
    if results is None:
        return {scorer.name: _score(returned, threshold)}
    scores: dict[str, Score] = {}
    for result in results:
        name = unused_name(as_text(result.get("key") or scorer.name), scores)
        scores[name] = _from_feedback(result, threshold)
    return scores


def _feedback(returned: object) -> list[Mapping[str, Any]] | None:
    """A LangSmith evaluator's results, each with some of `key`, `score`, `value` and `comment`. Otherwise None."""
    if isinstance(returned, int | float):
        return None
    if isinstance(returned, str) and returned:
        return [{"value": returned}]
    results = plain(returned)
    if isinstance(results, dict):
        results = results.get("results", [results])
    if not (isinstance(results, list) and results):
        return None
    if all(isinstance(item, dict) and item.keys() & {"score", "value", "comment"} for item in results):
        return results
    return None


def _from_feedback(result: Mapping[str, Any], threshold: float) -> Score:
    score, value = result.get("score"), result.get("value")
    comment = as_text(result.get("comment") or result.get("reason") or "")
    if score is None and isinstance(value, int | float):
        score = value
    if score is not None:
        return _score(score, threshold, reason=comment)
    if (result.get("extra") or {}).get("error") or (value is None and not comment):
        raise BadScore(comment or f"it returned no score: {show(result)}")
    label = "" if value is None else as_text(value)
    return Score(None, None, shorten(": ".join(filter(None, (label, comment))), _MAX_REASON))


def _score(returned: Any, threshold: float, passed: bool | None = None, reason: str = "") -> Score:
    is_number = hasattr(returned, "as_integer_ratio") and not isinstance(returned, bool)
    value = float(returned) if is_number else plain(returned)
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise BadScore(f"it returned {show(returned)}, and a score is a bool, a number from 0 to 1, or a Score")
    if passed is None:
        passed = value if isinstance(value, bool) else value >= threshold
    return Score(float(value), bool(passed), shorten(as_text(reason or ""), _MAX_REASON))


def _with_reason(score: Score, evidence: Evidence) -> Score:
    if score.passed is not False or score.reason:
        return score
    comparison = f"got {show(evidence.answer)}"
    if evidence.expected is not UNSET:
        comparison = f"expected {show(evidence.expected)}, {comparison}"
    return Score(score.value, False, f"scored {score.value:.3g}: {comparison}")
