"""Decides which scorers judge a case and each of its turns."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from .._util.chat_models import load_chat_model
from .._util.errors import ProctorError, unknown
from ..model.case import TestCase, Turn
from ..model.trace import Trace
from .accepted import references
from .base import Scorer, check_fraction, check_threshold
from .binding import BoundScorer
from .choice import ChoiceScorer
from .evidence import Evidence
from .final_state import StateScorer
from .judge import JudgeScorer
from .numeric import NumericScorer
from .registry import JUDGES, build, spec_relative_to, split_spec
from .retrieval import RetrievalScorer
from .returns import unused_name
from .states import needs_one_answer
from .structured import JsonScorer
from .text import ExactScorer, FuzzyScorer, KeywordScorer, RegexScorer, SimilarityScorer
from .trajectory import TrajectoryScorer

_TEXT_COMPARISONS = (ExactScorer, FuzzyScorer, SimilarityScorer, NumericScorer)
_TUNABLE = (*_TEXT_COMPARISONS, JsonScorer, TrajectoryScorer, RetrievalScorer)
"""A case's own scorer of one of these kinds replaces the suite's."""


class ScorerCall(Struct, gc=False):
    scorer: BoundScorer
    evidence: Evidence
    turn: int | None = None
    """Counted from 1. None for the case as a whole."""
    references: Sequence[object] = ()
    """The values to try as the expected one, where there are several right answers."""
    reference: int = 0
    """Which of those this call is for."""

    @property
    def role(self) -> str:
        """Its name in a recording."""
        role = f"scorer:{self.scorer.name}:{self.turn}"
        return f"{role}:{self.reference}" if self.reference else role


class ScorerSet:
    """A run's scorers, together with those that its cases bring."""

    def __init__(self, specs: Sequence[object], pass_threshold: float, judge_model: object) -> None:
        self._pass_threshold = check_threshold(pass_threshold, "pass_threshold")
        self._judge_model = judge_model
        self._listed = self._bind(specs)
        self._default = self._listed or self._bind([ExactScorer()])
        self._trajectory = BoundScorer(TrajectoryScorer(), pass_threshold)
        self._keyword = BoundScorer(KeywordScorer(), pass_threshold)
        self._choice = BoundScorer(ChoiceScorer(), pass_threshold)
        self._retrieval = BoundScorer(RetrievalScorer(), pass_threshold)
        self._state = BoundScorer(StateScorer(), pass_threshold)
        self.reads_state = any(each.reads_state for each in self._listed)
        self._by_rubric: dict[str, BoundScorer] = {}
        self.reads_run = any(each.reads_run for each in self._listed)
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
        bound = self._with_rubric(self._for_case(case), case)
        scorers = _instances(bound)
        names = [each.name for each in (*bound, self._trajectory, self._keyword, self._state, self._retrieval)]
        if case.thresholds and len(scorers) == len(bound):  # A function may name its scores as it likes.
            for name in case.thresholds.keys() - set(names):
                raise unknown("scorer in thresholds,", name, names)
        for name, threshold in (case.thresholds or {}).items():
            check_fraction(f"the threshold of {name}", threshold)
        parts: tuple[TestCase | Turn, ...] = (case, *case.turns)
        for part in parts:
            part.check_keywords()
            for expected in part.right_answers:
                for scorer in scorers:
                    scorer.check(expected)

    def needs_one_answer(self, case: TestCase) -> bool:
        """Whether the case cannot be scored on a state in which several fields may be the answer."""
        scorers = _instances(self._with_expectations(self._for_case(case), case))
        if any(turn.contains for turn in case.turns):
            return True
        return any(needs_one_answer(scorer, case) for scorer in scorers)

    def reads_run_of(self, case: TestCase) -> bool:
        return any(each.reads_run for each in self._for_case(case))

    def reading_state(self, case: TestCase) -> list[BoundScorer]:
        """The scorers that will ask for this case's fixture or final state."""
        return [each for each in (*self._for_case(case), self._state) if each.reads_state_of(case)]

    def calls(self, evidence: Evidence) -> Iterator[ScorerCall]:
        """Each scorer to call for an attempt: turn by turn, and then for the case as a whole."""
        case = evidence.case
        scorers = self._for_case(case)
        if case.turns:
            yield from self._calls_for_turns(scorers, evidence)
            if not case.right_answers and any(turn.right_answers for turn in case.turns):
                # The turns hold the expected values, so a scorer that takes one has already judged them.
                scorers = [each for each in scorers if not each.takes_expected]
        if case.rubric:
            scorers = self._with_rubric(scorers, case)
        for scorer in self._with_expectations(scorers, case):
            yield _call(scorer, evidence)

    def _calls_for_turns(self, scorers: list[BoundScorer], whole: Evidence) -> Iterator[ScorerCall]:
        case = whole.case
        for index, turn in enumerate(case.turns[: len(whole.answers_by_turn)]):
            turn_case = TestCase(case.case_id, **asdict(turn), category=case.category, metadata=case.metadata)
            evidence = whole.of_turn(index, turn_case)
            for each in self._with_expectations(scorers, turn_case):
                has_expected = each.takes_expected and turn.right_answers
                if has_expected or isinstance(each.scorer, TrajectoryScorer | KeywordScorer | RetrievalScorer):
                    yield _call(each, evidence, index + 1)

    def _for_case(self, case: TestCase) -> list[BoundScorer]:
        scorers = self._with_own(case) if case.scorers else self._default
        if not (case.choices and case.right_answers):
            return scorers
        # Text comparisons cannot tell that "B" is "Pear", or that "Option 12" is not nearly "Option 13".
        scorers = [each for each in scorers if not _compares_text(each.scorer)]
        if any(each.takes_expected and not isinstance(each.scorer, JudgeScorer | RegexScorer) for each in scorers):
            return scorers
        return [self._choice, *scorers]

    def _with_own(self, case: TestCase) -> list[BoundScorer]:
        key = repr((case.scorers, case.scorers_folder))
        if key not in self._by_case_specs:
            folder = Path(case.scorers_folder or "")
            own = [self._build_own(spec_relative_to(folder, spec)) for spec in case.scorers]
            kept = [each for each in self._listed if not any(_is_replaced_by(each.scorer, other) for other in own)]
            self._by_case_specs[key] = self._bind(own, beside=kept) + kept
        return self._by_case_specs[key]

    def _build_own(self, spec: object) -> object:
        is_judge = isinstance(spec, str | Mapping) and split_spec(spec)[0] in JUDGES
        return build(spec, self._model_for_cases if is_judge else self._judge_model)

    def _with_rubric(self, scorers: list[BoundScorer], case: TestCase) -> list[BoundScorer]:
        if not case.rubric:
            return scorers
        if case.rubric not in self._by_rubric:
            if self._model_for_cases is None:
                raise ProctorError("it has a rubric, which needs a model. Set judge_model, or pass --judge-model.")
            judge = JudgeScorer(self._model_for_cases, case.rubric, name="rubric")
            self._by_rubric[case.rubric] = BoundScorer(judge, self._pass_threshold)
        return [*scorers, self._by_rubric[case.rubric]]

    @functools.cached_property
    def _model_for_cases(self) -> object:
        """Loaded once, however many cases have a judge of their own."""
        if self._judge_model is not None:
            return load_chat_model(self._judge_model, "judge model")
        return next((each.model for each in _instances(self._listed) if isinstance(each, JudgeScorer)), None)

    def _with_expectations(self, scorers: list[BoundScorer], case: TestCase) -> list[BoundScorer]:
        """A case's own expectations are checked whether or not their scorer is listed."""
        if case.tools is not None or case.forbidden_tools or case.nodes:
            scorers = _including(self._trajectory, scorers)
        if case.contains or case.not_contains:
            scorers = _including(self._keyword, scorers)
        if case.documents:
            scorers = _including(self._retrieval, scorers)
        if case.expected_state:
            scorers = _including(self._state, scorers)
        return scorers

    def _bind(self, specs: Sequence[object], beside: Sequence[BoundScorer] = ()) -> list[BoundScorer]:
        """Each under a name that no other has, of these or of those `beside` them."""
        by_name = {each.name: each for each in beside}
        for spec in specs:
            bound = BoundScorer(build(spec, self._judge_model), self._pass_threshold)
            bound.name = unused_name(bound.name, by_name)
            by_name[bound.name] = bound
        return list(by_name.values())[len(beside) :]


def _call(scorer: BoundScorer, evidence: Evidence, turn: int | None = None) -> ScorerCall:
    case = evidence.case
    if not ((case.accepted or case.choices) and scorer.reads_expected):
        return ScorerCall(scorer, evidence, turn)
    values = references(evidence)
    sees_them_all = "accepted" in scorer.sources
    return ScorerCall(scorer, evidence, turn, values[:1] if sees_them_all else values)


def _compares_text(scorer: object) -> bool:
    return type(scorer) in _TEXT_COMPARISONS or (type(scorer) is RegexScorer and scorer.pattern is None)


def _is_replaced_by(listed: object, own: object) -> bool:
    """A case may tune how its own expectations are compared. It never drops a criterion of the suite's."""
    return own is listed or (type(own) is type(listed) and type(own) in _TUNABLE)


def _instances(bound: list[BoundScorer]) -> list[Scorer]:
    return [each.scorer for each in bound if isinstance(each.scorer, Scorer)]


def _needs_nothing(bound: BoundScorer) -> bool:
    blank = Evidence(TestCase("blank", ""), Trace(), "", "")
    scorer = bound.scorer
    if type(scorer) in (TrajectoryScorer, RetrievalScorer):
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
