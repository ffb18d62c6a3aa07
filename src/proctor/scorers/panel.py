"""Decides which scorers judge a case and each of its turns, and combines their scores."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict

from ..model.case import TestCase
from ..model.errors import ProctorError, unknown
from ..model.result import Score
from .base import Scorer
from .binding import BoundScorer, unused_name
from .evidence import Evidence
from .registry import build
from .text import ExactScorer, KeywordScorer
from .trajectory import TrajectoryScorer


class Panel:
    def __init__(self, scorers: Sequence[Any], pass_threshold: float, judge_model: Any = None) -> None:
        self._threshold, self._judge_model = pass_threshold, judge_model
        self._listed = self._bind(scorers)
        self._default = self._listed or self._bind([ExactScorer()])
        self._trajectory, self._keyword = self._bind([TrajectoryScorer(), KeywordScorer()])
        self._by_specs: dict[str, list[BoundScorer]] = {}

    def checks_expected_values(self) -> bool:
        """Whether `check` needs to see every case, and not only those with scorers or thresholds of their own."""
        return any(each.is_builtin and type(each.scorer).check is not Scorer.check for each in self._listed)

    def check(self, case: TestCase) -> None:
        scorers = self._chosen(case)
        names = [*(each.name for each in scorers), "trajectory", "keyword"]
        if case.thresholds and all(each.is_builtin for each in scorers):
            for name in case.thresholds.keys() - set(names):
                raise unknown("scorer in thresholds,", name, names)
        for expected in (case.expected_output, *(turn.expected_output for turn in case.turns)):
            for each in scorers:
                if each.is_builtin and expected is not UNSET:
                    each.scorer.check(expected)

    def tasks(self, whole: Evidence) -> Iterator[tuple[int | None, BoundScorer, Evidence]]:
        """Each scorer to call, with the number of its turn, or None for the case as a whole."""
        case = whole.case
        chosen = self._chosen(case)
        for number, (turn, (_, answer)) in enumerate(zip(case.turns, whole.conversation, strict=False)):
            part = TestCase(case.case_id, **asdict(turn), category=case.category, metadata=case.metadata)
            evidence = Evidence(answer, part, whole.trace.of_turn(number), whole.conversation[: number + 1])
            for each in self._with_expectations(chosen, part):
                has_reference = each.takes_expected and part.expected_output is not UNSET
                if has_reference or isinstance(each.scorer, TrajectoryScorer | KeywordScorer):
                    yield number + 1, each, evidence
        for each in self._with_expectations(chosen, case):
            # Where the turns hold the references, a scorer that can use one has had its say.
            said = case.turns and each.takes_expected and any(turn.expected_output is not UNSET for turn in case.turns)
            if not said or case.expected_output is not UNSET:
                yield None, each, whole

    def _chosen(self, case: TestCase) -> list[BoundScorer]:
        if not case.scorers:
            return self._default
        if (key := repr(case.scorers)) not in self._by_specs:
            own = self._bind(case.scorers)
            self._by_specs[key] = own + [each for each in self._listed if all(each.name != it.name for it in own)]
        return self._by_specs[key]

    def _with_expectations(self, scorers: list[BoundScorer], case: TestCase) -> list[BoundScorer]:
        """A case's own expectations are checked whether or not their scorer is listed."""
        if case.tools is not None or case.forbidden_tools:
            scorers = _including(self._trajectory, scorers)
        return _including(self._keyword, scorers) if case.contains or case.not_contains else scorers

    def _bind(self, specs: Sequence[Any]) -> list[BoundScorer]:
        bound: dict[str, BoundScorer] = {}
        for spec in specs:
            each = BoundScorer(build(spec, self._judge_model), self._threshold)
            each.name = unused_name(each.name, bound)
            bound[each.name] = each
        return list(bound.values())


def _including(needed: BoundScorer, scorers: list[BoundScorer]) -> list[BoundScorer]:
    return scorers if any(isinstance(each.scorer, type(needed.scorer)) for each in scorers) else [*scorers, needed]


def combine(parts: list[tuple[int | None, Score]], threshold: float | None) -> Score:
    """One score from a scorer's verdicts on several turns. Every turn must pass, unless there is a threshold."""
    values = [score.value for _, score in parts if score.value is not None]
    failures = [(turn, score) for turn, score in parts if score.passed is False]
    reason = "; ".join(f"turn {turn}: {score.reason}" if turn else score.reason for turn, score in failures)
    if any(score.value is None for _, score in failures):
        return Score(None, False, reason)
    if not values:
        return parts[-1][1]
    mean = sum(values) / len(values)
    if threshold is None:
        return Score(mean, not failures, reason or parts[-1][1].reason)
    if round(mean, 12) >= threshold:
        return Score(mean, True)
    return Score(mean, False, f"the mean of {mean:.3f} is below {threshold:g}" + (f": {reason}" if reason else ""))


def as_list(scorer: Any) -> list[Any]:
    if isinstance(scorer, set):
        raise ProctorError("Give the scorers as a list, so that they have an order.")
    return [] if scorer is None else list(scorer) if isinstance(scorer, list | tuple) else [scorer]
