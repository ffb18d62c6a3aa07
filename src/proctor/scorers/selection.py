"""Decides which scorers judge a case and each of its turns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from .._util.errors import unknown
from ..model.case import TestCase
from ..model.trace import Trace
from .base import Scorer
from .binding import BoundScorer
from .evidence import Evidence
from .registry import build, spec_relative_to
from .returns import unused_name
from .states import needs_one_answer
from .text import ExactScorer, KeywordScorer, RegexScorer
from .trajectory import TrajectoryScorer


class ScorerCall(Struct):
    scorer: BoundScorer
    evidence: Evidence
    turn: int | None = None
    """Counted from 1. None for the case as a whole."""


class ScorerSet:
    """A run's scorers, together with those that its cases bring."""

    def __init__(self, specs: Sequence[object], pass_threshold: float, judge_model: object) -> None:
        self._pass_threshold = pass_threshold
        self._judge_model = judge_model
        self._listed = self._bind(specs)
        self._default = self._listed or self._bind([ExactScorer()])
        self._trajectory, self._keyword = self._bind([TrajectoryScorer(), KeywordScorer()])
        self._by_case_specs: dict[str, list[BoundScorer]] = {}

    def checks_expected_values(self) -> bool:
        """Whether `check` needs to see every case, and not only those with scorers or thresholds of their own."""
        return any(type(scorer).check is not Scorer.check for scorer in _instances(self._listed))

    def judges_expected_values(self) -> bool:
        return any(each.takes_expected for each in self._default)

    def judges_any_answer(self) -> bool:
        """Whether some scorer applies even to a case that has only an input."""
        return any(map(_needs_nothing, self._listed))

    def check(self, case: TestCase) -> None:
        """Raise ProctorError if the case cannot be scored."""
        bound = self._for_case(case)
        scorers = _instances(bound)
        names = [*(each.name for each in bound), self._trajectory.name, self._keyword.name]
        if case.thresholds and len(scorers) == len(bound):  # A function may name its scores as it likes.
            for name in case.thresholds.keys() - set(names):
                raise unknown("scorer in thresholds,", name, names)
        for expected in (case.expected_output, *(turn.expected_output for turn in case.turns)):
            if expected is not UNSET:
                for scorer in scorers:
                    scorer.check(expected)

    def needs_one_answer(self, case: TestCase) -> bool:
        """Whether the case cannot be scored on a state in which several fields may be the answer."""
        scorers = _instances(self._with_expectations(self._for_case(case), case))
        if any(turn.contains for turn in case.turns):
            return True
        return any(needs_one_answer(scorer, case) for scorer in scorers)

    def calls(self, evidence: Evidence) -> Iterator[ScorerCall]:
        """Each scorer to call for an attempt: turn by turn, and then for the case as a whole."""
        case = evidence.case
        scorers = self._for_case(case)
        if case.turns:
            yield from self._calls_for_turns(scorers, evidence)
            if case.expected_output is UNSET and any(turn.expected_output is not UNSET for turn in case.turns):
                # The turns hold the expected values, so a scorer that takes one has already judged them.
                scorers = [each for each in scorers if not each.takes_expected]
        for scorer in self._with_expectations(scorers, case):
            yield ScorerCall(scorer, evidence)

    def _calls_for_turns(self, scorers: list[BoundScorer], whole: Evidence) -> Iterator[ScorerCall]:
        case = whole.case
        for index, turn in enumerate(case.turns[: len(whole.answers_by_turn)]):
            turn_case = TestCase(case.case_id, **asdict(turn), category=case.category, metadata=case.metadata)
            evidence = whole.of_turn(index, turn_case)
            for each in self._with_expectations(scorers, turn_case):
                has_expected = each.takes_expected and turn.expected_output is not UNSET
                if has_expected or isinstance(each.scorer, TrajectoryScorer | KeywordScorer):
                    yield ScorerCall(each, evidence, index + 1)

    def _for_case(self, case: TestCase) -> list[BoundScorer]:
        if not case.scorers:
            return self._default
        key = repr((case.scorers, case.scorers_folder))
        if key not in self._by_case_specs:
            folder = Path(case.scorers_folder or "")
            own = self._bind([spec_relative_to(folder, spec) for spec in case.scorers])
            own_names = {each.name for each in own}
            self._by_case_specs[key] = own + [each for each in self._listed if each.name not in own_names]
        return self._by_case_specs[key]

    def _with_expectations(self, scorers: list[BoundScorer], case: TestCase) -> list[BoundScorer]:
        """A case's own expectations are checked whether or not their scorer is listed."""
        if case.tools is not None or case.forbidden_tools:
            scorers = _including(self._trajectory, scorers)
        if case.contains or case.not_contains:
            scorers = _including(self._keyword, scorers)
        return scorers

    def _bind(self, specs: Sequence[object]) -> list[BoundScorer]:
        by_name: dict[str, BoundScorer] = {}
        for spec in specs:
            bound = BoundScorer(build(spec, self._judge_model), self._pass_threshold)
            bound.name = unused_name(bound.name, by_name)
            by_name[bound.name] = bound
        return list(by_name.values())


def _instances(bound: list[BoundScorer]) -> list[Scorer]:
    return [each.scorer for each in bound if isinstance(each.scorer, Scorer)]


def _needs_nothing(bound: BoundScorer) -> bool:
    blank = Evidence(TestCase("blank", ""), Trace(), "", "")
    scorer = bound.scorer
    if type(scorer) is TrajectoryScorer:
        return False
    if type(scorer) is KeywordScorer:
        return bool(scorer.contains or scorer.not_contains)
    if type(scorer) is RegexScorer:
        return scorer.pattern is not None
    return bound.arguments(blank) is not None


def _including(needed: BoundScorer, scorers: list[BoundScorer]) -> list[BoundScorer]:
    if any(isinstance(each.scorer, type(needed.scorer)) for each in scorers):
        return scorers
    return [*scorers, needed]
