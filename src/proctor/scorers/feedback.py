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


def results_in(returned: object) -> list[Any] | None:
    """A LangSmith evaluator's results as plain data, if any has a `score`, `value` or `comment`. Otherwise None."""
    if isinstance(returned, int | float):
        return None
    if isinstance(returned, str) and returned:
        return [{"value": returned}]
    if isinstance(returned, Mapping):
        returned = returned.get("results", returned)
    results: object
    if isinstance(returned, list | tuple):
        results = [_as_given(item) for item in returned]
    else:
        result = _as_given(returned)
        results = result.get("results", [result]) if isinstance(result, dict) else None
    return results if isinstance(results, list) and any(map(is_result, results)) else None


def is_result(item: object) -> bool:
    return isinstance(item, dict) and not item.keys().isdisjoint(("score", "value", "comment"))


def _as_given(result: object) -> Any:
    """An EvaluationResult has a `score` of None whether or not it was given one."""
    data = plain(result)
    given = getattr(result, "model_fields_set", ("score",))
    if isinstance(data, dict) and "score" not in given and data.get("score") is None:
        data.pop("score", None)
    return data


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
