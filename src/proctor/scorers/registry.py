"""Scorers by the names that files and flags use."""

import inspect
from collections.abc import Mapping
from typing import Any

from ..model.errors import ProctorError, unknown
from ..model.values import show
from ..references import load
from .base import Scorer
from .judge import JudgeScorer
from .numeric import NumericScorer
from .structured import JsonScorer
from .text import ExactScorer, FuzzyScorer, KeywordScorer, RegexScorer, SimilarityScorer
from .trajectory import TrajectoryScorer

BUILT_IN: dict[str, type[Scorer]] = {
    "exact": ExactScorer,
    "fuzzy": FuzzyScorer,
    "similarity": SimilarityScorer,
    "numeric": NumericScorer,
    "regex": RegexScorer,
    "json": JsonScorer,
    "keyword": KeywordScorer,
    "trajectory": TrajectoryScorer,
    "judge": JudgeScorer,
}


def build(spec: Any, judge_model: Any = None) -> Any:
    """A scorer from `"fuzzy"`, `{"fuzzy": {"threshold": 0.9}}` or `"module:attr"`. Anything else is one already."""
    if isinstance(spec, Mapping):
        if len(spec) != 1 or not isinstance(next(iter(spec.values())) or {}, Mapping):
            raise ProctorError(f"Write a scorer with options as {{fuzzy: {{threshold: 0.9}}}}, not {show(spec)}.")
        ((name, options),) = spec.items()
    elif isinstance(spec, str):
        name, options = spec, None
    else:
        return spec
    if ":" in name:
        found = load(name, "scorer")
        return _create(name, found, options or {}) if options or isinstance(found, type) else found
    if name not in BUILT_IN:
        raise unknown("scorer", name, [*BUILT_IN, "module:function"])
    return _create(name, BUILT_IN[name], {**({"model": judge_model} if name == "judge" else {}), **(options or {})})


def spec_of(scorer: Any) -> Any:
    """How a file would name this scorer, as nearly as can be told."""
    if isinstance(scorer, str | Mapping):
        return scorer
    for name, kind in BUILT_IN.items():
        if type(scorer) is kind and name != "judge" and not getattr(scorer, "model", None):
            return {name: vars(scorer)} if vars(scorer) else name
    return f"{getattr(scorer, '__module__', '')}:{getattr(scorer, '__qualname__', f'<{type(scorer).__name__}>')}"


def _create(name: str, factory: Any, options: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(factory).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for option in options.keys() - parameters.keys():
            raise unknown(f"option of the {name} scorer,", option, parameters or ["(it has none)"])
    try:
        return factory(**options)
    except (TypeError, ProctorError) as error:
        raise ProctorError(f"Scorer {name}: {error}") from None
