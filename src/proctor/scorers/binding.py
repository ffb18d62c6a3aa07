"""The one place that fills a scorer's parameters and reads what it returns."""

import inspect
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from msgspec import UNSET

from ..agents.function import is_async, name_of
from ..model.copies import copy_containers
from ..model.errors import ProctorError
from ..model.result import Score
from ..model.values import as_text, plain, shorten, show
from . import evaluators
from .base import PASS, Scorer
from .evidence import Evidence

_Getter = Callable[[Evidence], Any]
_PARAMETERS: dict[str, _Getter] = {
    name: attrgetter(name) for name in ("actual", "expected", "input", "case", "trace", "conversation")
}
_REFERENCES = ("expected", "reference_outputs")
_SHARED = ("case", "trace")


class BadScore(Exception):
    """A scorer returned something that is not a score."""


class BoundScorer:
    """A scorer whose signature has been checked. Parameters are filled by name."""

    def __init__(self, scorer: Any, pass_threshold: float) -> None:
        offered = {**_PARAMETERS, **evaluators.PARAMETERS}
        if isinstance(scorer, evaluators.on_messages):
            scorer, offered = scorer.evaluator, {**_PARAMETERS, **evaluators.MESSAGE_PARAMETERS}
        self.scorer = scorer
        self.function = _callable_part(scorer)
        self.is_builtin = isinstance(scorer, Scorer)
        self.name: str = scorer.name if self.is_builtin else name_of(scorer).replace("<lambda>", "scorer")
        self.instant: bool = self.is_builtin and scorer.instant
        self.is_async = is_async(self.function)
        self._threshold = pass_threshold
        self._parameters = _plan(self.function, self.name, offered)
        self.takes_expected = any(source in _REFERENCES for _, source, _ in self._parameters)

    def arguments(self, evidence: Evidence) -> tuple[list[Any], dict[str, Any]] | None:
        """None if the scorer needs an expected value that the case does not have."""
        args, kwargs = [], {}
        for parameter, source, getter in self._parameters:
            value = getter(evidence)
            if value is UNSET:
                if parameter.default is parameter.empty:
                    return None
                value = parameter.default
            elif not self.is_builtin and source not in _SHARED:
                value = copy_containers(value)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            else:
                kwargs[parameter.name] = value
        return args, kwargs

    def read(self, returned: Any, evidence: Evidence) -> Mapping[str, Score]:
        """The scores in what the scorer returned, by name. Raises BadScore."""
        if returned is PASS or returned is True:
            return {self.name: PASS}
        scores = self._scores(returned)
        for name, score in scores.items():
            if score.passed is False and not score.reason:
                wanted = "" if evidence.expected is UNSET else f"expected {show(evidence.expected)}, "
                scores[name] = Score(
                    score.value, False, f"scored {score.value:.3g}: {wanted}got {show(evidence.actual)}"
                )
        return scores

    def _scores(self, returned: Any) -> dict[str, Score]:
        if returned is None and self.is_builtin:
            return {}
        if isinstance(returned, Score):
            return {self.name: self._score(returned.value, returned.passed, returned.reason)}
        if isinstance(returned, int | float) or (results := evaluators.feedback(returned)) is None:
            return {self.name: self._score(returned, None, "")}
        scores: dict[str, Score] = {}
        for result in results:
            scores[unused_name(as_text(result.get("key") or self.name), scores)] = self._from_feedback(result)
        return scores

    def _from_feedback(self, result: Mapping[str, Any]) -> Score:
        value, comment = result.get("value"), as_text(result.get("comment") or result.get("reason") or "")
        score = value if result.get("score") is None and isinstance(value, int | float) else result.get("score")
        if score is not None:
            return self._score(score, None, comment)
        if (result.get("extra") or {}).get("error") or (value is None and not comment):
            raise BadScore(comment or f"it returned no score: {show(result)}")
        label = "" if value is None else as_text(value)
        return Score(None, None, shorten(": ".join(filter(None, (label, comment))), 2000))

    def _score(self, returned: Any, passed: bool | None, reason: str) -> Score:
        is_number = hasattr(returned, "as_integer_ratio") and not isinstance(returned, bool)
        value = float(returned) if is_number else plain(returned)
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise BadScore(f"it returned {show(returned)}, and a score is a bool, a number from 0 to 1, or a Score")
        if passed is None:
            passed = value if isinstance(value, bool) else value >= self._threshold
        return Score(float(value), bool(passed), shorten(as_text(reason), 2000) if reason else "")


def unused_name(name: str, taken: Any) -> str:
    return next(each for each in (f"{name}_{n}" if n > 1 else name for n in range(1, 10_000)) if each not in taken)


def _callable_part(scorer: Any) -> Callable[..., Any]:
    if isinstance(scorer, type):
        raise ProctorError(f"The scorer {scorer.__name__} is a class. Pass an instance: {scorer.__name__}().")
    if hasattr(scorer, "evaluate_run"):
        scorer = scorer.aevaluate_run if getattr(scorer, "is_async", False) else scorer.evaluate_run
    if not callable(scorer):
        raise ProctorError(f"A scorer must be a function or a scorer's name, not {show(scorer)}.")
    function: Callable[..., Any] = scorer
    return function


def _plan(function: Any, name: str, offered: dict[str, _Getter]) -> list[tuple[inspect.Parameter, str, _Getter]]:
    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = inspect.signature(lambda actual, expected, /: None)
    named = [each for each in signature.parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each for each in named if each.default is each.empty]
    sources = {each.name: each.name for each in named if each.name in offered}
    strangers = [each.name for each in required if each.name not in offered]
    if strangers and len(required) == 2:  # By position, unless the other name says that it is not that simple.
        by_position = dict(zip((each.name for each in required), ("actual", "expected"), strict=True))
        if all(by_position[each] == each for each in by_position if each in offered):
            sources, strangers = sources | by_position, []
    if strangers or not sources:
        problem = f"asks for {', '.join(strangers)}" if strangers else "asks for nothing"
        raise ProctorError(f"The scorer {name}{signature} {problem}. Its parameters may be: {', '.join(offered)}.")
    return [(each, sources[each.name], offered[sources[each.name]]) for each in named if each.name in sources]
