"""Reads what a scorer returns."""

import itertools
import re
from collections.abc import Container, Mapping
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from .._util.differences import expected_and_got
from .._util.values import as_text, plain, shorten, show
from ..model.result import Score
from .base import PASS, Scorer, ScoreWithFigures
from .binding import BoundScorer
from .evidence import Evidence
from .feedback import as_label, config_fault, details_of, is_result, results_in

_MAX_REASON = 2000
_MAX_COMMENT = 19_950
"""With the note that it was cut, it fits the 20,000 characters that a push sends."""
_FAILURE = re.compile(
    r"\W*((verdict|grade|result|score)\W+)?"
    r"(no?|i|false|fail(ed|s|ure)?|incorrect|wrong|invalid|rejected|unsafe|0(\.0)?|not (ok|correct|passed)|❌)"
    r"\W*($|[:,.\n-]\s)",
    re.IGNORECASE,
)
_VERDICT_KEYS = ("pass", "passed", "success")
"""Under which other tools' results hold their verdict, beside a score, a label or a comment."""


class BadScore(Exception):
    """A scorer returned something that is not a score."""


def read_scores(scorer: BoundScorer, returned: object, evidence: Evidence) -> dict[str, Score]:
    """The scores in what the scorer returned, by name. Raises BadScore."""
    if returned is PASS or returned is True:
        return {scorer.name: PASS}
    return {name: _with_reason(score, evidence) for name, score in _scores(scorer, returned).items()}


def without_hidden_failure(name: str, score: Score) -> Score:
    """A label checks nothing, so one that reads as a failure would leave the case passing."""
    if score.passed is not None or not _FAILURE.match(as_text(score.label)):
        return score
    remedy = f"Return False, alone or as the `score`, to fail the case, or list {name} in report_only."
    return Score(None, False, f"it returned {show(score.label, 60)}, which is only a label. {remedy}")


def unused_name(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(each for each in candidates if each not in taken)


def _scores(scorer: BoundScorer, returned: object) -> dict[str, Score]:
    threshold = scorer.pass_threshold
    if returned is None and isinstance(scorer.scorer, Scorer):
        return {}
    if isinstance(returned, Score):
        figures = returned.figures if isinstance(returned, ScoreWithFigures) else {}
        reported = {f"{scorer.name}_{name}": Score(value) for name, value in figures.items()}
        return {scorer.name: _from_score(returned, threshold), **reported}
    results = results_in(returned)
    if results is None:
        return {scorer.name: _score(returned, threshold)}
    scores: dict[str, Score] = {}
    for result in results:
        key = result.get("key") if isinstance(result, dict) else None
        name = unused_name(as_text(key or scorer.name), scores)
        try:
            scores[name] = _from_feedback(result, threshold)
        except BadScore as error:  # The other results still stand.
            scores[name] = Score(None, False, shorten(str(error), _MAX_COMMENT))
    return scores


def _from_feedback(result: Mapping[str, Any], threshold: float) -> Score:
    if not is_result(result):
        raise BadScore(f"it returned no score: {show(result)}")
    number, label = result.get("score"), as_label(result.get("value"))
    comment = as_text(result.get("comment") or result.get("reason") or "")
    details = details_of(result)
    if any(result.get(key) is False for key in _VERDICT_KEYS):
        score = _score(0.0 if number is None else number, threshold, False, comment)
    elif number is not None:
        score = _score(number, threshold, None, comment)
    elif (result.get("extra") or {}).get("error") or (label is None and ("score" in result or not comment)):
        raise BadScore(comment or f"it returned no score: {show(result)}")
    else:
        score = _unscored(label, comment)
        label = score.label
    if (config := result.get("feedback_config")) and (fault := config_fault(config, score.value)):
        raise BadScore(fault)
    return replace(score, reason=shorten(comment, _MAX_COMMENT), label=label, details=details)


def _from_score(returned: Score, threshold: float) -> Score:
    if returned.violations:
        return replace(_from_score(replace(returned, violations=()), threshold), violations=returned.violations)
    if returned.label is None:
        return _score(returned.value, threshold, returned.passed, returned.reason)
    label = as_label(returned.label)
    if returned.value is None and returned.passed is None:
        return _unscored(label, as_text(returned.reason or ""))
    return replace(_score(returned.value, threshold, returned.passed, returned.reason), label=label)


def _unscored(label: object, comment: str) -> Score:
    return Score(None, None, shorten(comment, _MAX_REASON), "" if label is None else label)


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
        comparison = expected_and_got(evidence.expected, evidence.answer)
    return replace(score, reason=f"scored {score.value:.3g}: {comparison}")
