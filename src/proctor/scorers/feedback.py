"""The parts of what a LangSmith evaluator returns."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from .._util.values import as_text, plain, show
from ..render.langsmith_runs import Data, as_dict

_DETAILS = ("correction", "feedback_config", "evaluator_info", "extra")


class _Category(Struct):
    value: float
    label: str | None = None


class _FeedbackConfig(Struct):
    type: Literal["continuous", "categorical", "freeform"] | None = None
    min: float | None = None
    max: float | None = None
    categories: list[_Category] | None = None


def results_in(returned: object) -> list[Mapping[str, Any]] | None:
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


def as_label(value: object) -> object:
    """LangSmith holds any JSON value but a list."""
    label = plain(value)
    return as_text(label) if isinstance(label, list) else label


def details_of(result: Mapping[str, Any]) -> Data | None:
    details: Data = {name: as_dict(result[name], "value") for name in _DETAILS if result.get(name)}
    return details or None


def config_fault(config: object, score: float | None) -> str | None:
    """Why LangSmith would refuse this score under this `feedback_config`. It would refuse the push with it."""
    try:
        rules = msgspec.convert(config, _FeedbackConfig)
    except msgspec.ValidationError as error:
        return f"its feedback_config {show(config)} is not valid: {error}"
    if score is None:
        return None
    score = round(score, 4)  # As the SDK sends it.
    if rules.type == "categorical":
        fits = any(category.value == score for category in rules.categories or ())
    elif rules.type == "continuous":
        fits = (rules.min is None or rules.min <= score) and (rules.max is None or score <= rules.max)
    else:
        fits = True
    return None if fits else f"its score of {score:g} is outside its feedback_config {show(config)}"
