"""Fills a scorer's parameters by name."""

import inspect
from collections.abc import Callable, Mapping
from operator import attrgetter
from types import MethodType

from msgspec import UNSET, Struct

from .._util.classes import is_async, name_of
from .._util.copies import copy_containers
from .._util.errors import ProctorError
from .._util.values import as_text, show
from ..model.case import TestCase
from ..model.thinking import without_thinking
from . import evaluators, final_state
from .base import Scorer
from .context import passages_of
from .evidence import Evidence, replies_without_thinking

_Getter = Callable[[Evidence], object]
_FUNCTION_PARAMETERS: dict[str, _Getter] = {
    "actual": lambda evidence: without_thinking(evidence.output),
    "expected": attrgetter("case.expected_output"),
    "input": attrgetter("input"),
    "case": attrgetter("case"),
    "trace": attrgetter("trace"),
    "conversation": lambda evidence: replies_without_thinking(evidence.outputs_by_turn),
    "context": lambda evidence: [each.text for each in passages_of(evidence.trace, evidence.case)],
    **final_state.PARAMETERS,
}
_SCORER_PARAMETERS: dict[str, _Getter] = {
    **_FUNCTION_PARAMETERS,
    "actual": attrgetter("answer"),
    "conversation": attrgetter("answers_by_turn"),
    "whole_output": attrgetter("output"),
    "accepted": lambda evidence: evidence.case.right_answers if evidence.case.accepted else UNSET,
}
_NOT_COPIED = ("fixture", "final_state")
"""`fixture` must be the live object, and `final_state` is a copy already."""
_REQUIRED = inspect.Parameter.empty
_POSITIONAL = ("actual", "expected")
_EXPECTED_VALUES = ("expected", "reference_outputs")


class _Binding(Struct):
    name: str
    source: str
    get: _Getter
    default: object
    is_positional: bool


class BoundScorer:
    """A scorer whose signature has been checked."""

    def __init__(self, scorer: object, pass_threshold: float) -> None:
        self.is_on_messages = isinstance(scorer, evaluators.on_messages)
        if isinstance(scorer, evaluators.on_messages):
            scorer = scorer.evaluator
            offered = _FUNCTION_PARAMETERS | evaluators.MESSAGE_PARAMETERS
        elif isinstance(scorer, Scorer):
            offered = _SCORER_PARAMETERS | evaluators.PARAMETERS
        else:
            offered = _FUNCTION_PARAMETERS | evaluators.PARAMETERS
        self.scorer = scorer
        self.pass_threshold = pass_threshold
        self.function = _function_of(scorer)
        self.is_async = is_async(self.function)
        if isinstance(scorer, Scorer):
            self.name = as_text(scorer.name)
            self.instant = scorer.instant and not self.is_async
        else:
            self.name = name_of(scorer).replace("<lambda>", "scorer")
            self.instant = False
        self._bindings = _bind(self.function, self.name, offered)
        self.sources = {binding.source for binding in self._bindings}
        """What it asks for, by the names that are offered."""
        self.required = {binding.source for binding in self._bindings if binding.default is _REQUIRED}
        self.reads_state = not self.sources.isdisjoint(("fixture", "final_state"))
        self.reads_run = not self.sources.isdisjoint(("run", "root_run"))
        self.takes_expected = not self.sources.isdisjoint(_EXPECTED_VALUES)
        self.reads_expected = self.takes_expected or "example" in self.sources

    def reads_state_of(self, case: TestCase) -> bool:
        """One that needs an expected state does not apply to a case with none."""
        return self.reads_state and (case.expected_state is not None or "expected_state" not in self.required)

    def arguments(self, evidence: Evidence) -> tuple[list[object], dict[str, object]] | None:
        """None if the scorer needs an expected value that the case does not have."""
        args = []
        kwargs = {}
        for binding in self._bindings:
            value = binding.get(evidence)
            if value is UNSET:
                if binding.default is _REQUIRED:
                    return None
                value = binding.default
            elif not (self.instant or binding.source in _NOT_COPIED):
                value = copy_containers(value)
            if binding.is_positional:
                args.append(value)
            else:
                kwargs[binding.name] = value
        return args, kwargs


def _function_of(scorer: object) -> Callable[..., object]:
    if isinstance(scorer, type):
        raise ProctorError(f"The scorer {scorer.__name__} is a class. Pass an instance: {scorer.__name__}().")
    if hasattr(scorer, "evaluate_run"):  # LangSmith's RunEvaluator.
        method = "aevaluate_run" if getattr(scorer, "is_async", False) else "evaluate_run"
        scorer = getattr(scorer, method)
    if not callable(scorer):
        raise ProctorError(f"A scorer must be a function or a scorer's name, not {show(scorer)}.")
    if for_answer := getattr(type(scorer).__call__, "for_answer", None):
        return MethodType(for_answer, scorer)
    return scorer


def _bind(function: Callable[..., object], name: str, offered: Mapping[str, _Getter]) -> list[_Binding]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-ins have none.
        signature = inspect.signature(lambda actual, expected, /: None)
    named = [each for each in signature.parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each.name for each in named if each.default is each.empty]
    if "context" not in signature.parameters and evaluators.prompt_has_context(function):
        named.append(inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, default=None))
    sources = {each.name: each.name for each in named if each.name in offered}
    if any(each.name == "context" and each.default is not None and each.name not in required for each in named):
        del sources["context"]  # The name is common, and this one has a value of its own.
    if required and all(each in evaluators.PARAMETERS for each in required):
        # LangSmith leaves other parameters at their defaults, even one that happens to have a name of ours.
        for each in named:
            if each.name not in evaluators.PARAMETERS and each.default is not None:
                sources.pop(each.name, None)
    unknown = [each for each in required if each not in offered]
    if unknown and _can_go_by_position(required, offered):
        sources.update(zip(required, _POSITIONAL, strict=True))
    elif unknown or not sources:
        wanted = ", ".join(unknown) or "nothing"
        raise ProctorError(
            f"The scorer {name}{signature} asks for {wanted}. Its parameters may be: {', '.join(offered)}."
        )
    bindings = []
    for each in named:
        if source := sources.get(each.name):
            is_positional = each.kind is each.POSITIONAL_ONLY
            bindings.append(_Binding(each.name, source, offered[source], each.default, is_positional))
    return bindings


def _can_go_by_position(required: list[str], offered: Mapping[str, _Getter]) -> bool:
    """There are two, and neither has a name that means something other than its position does."""
    if len(required) != len(_POSITIONAL):
        return False
    return all(name == meaning or name not in offered for name, meaning in zip(required, _POSITIONAL, strict=True))
