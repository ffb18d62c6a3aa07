"""The second half of an attempt: calls the scorers on an answer, whether it is new or stored."""

import contextlib
import functools
import math
from collections.abc import Awaitable, Callable
from contextvars import Context
from time import perf_counter
from typing import NamedTuple, cast

from msgspec.structs import replace

from .._util.failures import classify
from .._util.values import describe_error
from ..model.result import NOTHING, CaseResult, Cause, Score
from ..scorers.accepted import best_of, expecting, is_perfect
from ..scorers.asking import replays_format_1
from ..scorers.base import Scorer, given_answer
from ..scorers.evidence import Evidence
from ..scorers.judge import JudgeScorer
from ..scorers.returns import BadScore, read_scores, unused_name, without_hidden_failure
from ..scorers.selection import ScorerCall
from ..scorers.states import evidence_from_state
from ..tracing.recorder import Stop
from .fixtures.needs import what_is_missing
from .helpers import HelperCall
from .hidden_text import distrust_passes
from .jobs import Job
from .loaded import LoadedRun
from .verdict import TurnScores, collected, combine_turns, conclude
from .workers import Worker

OnAnswer = Callable[[Job, CaseResult], None]


class FixtureAccess(NamedTuple):
    value: object
    call: Callable[[Context, Callable[[], object]], Awaitable[object]]
    """Runs blocking code on the thread that made it."""


class Scoring:
    """`on_answer` is called before the first scorer that might hang or crash."""

    _in_progress: tuple[ScorerCall, HelperCall] | None = None
    _has_reported_answer = False
    _has_expired = False
    _cause: Cause = "other"
    has_set_up_error = False
    """A scorer died of a wrong key, an unknown model or the like."""

    def __init__(
        self,
        unscored: CaseResult,
        job: Job,
        run: LoadedRun,
        worker: Worker,
        on_answer: OnAnswer,
        fixture: FixtureAccess | None,
    ) -> None:
        self._fixture = fixture
        self._unscored = unscored
        self._job = job
        self._run = run
        self._worker = worker
        self._on_answer = on_answer
        self._scores: dict[str, TurnScores] = {}
        self._spend = unscored.judge_spend
        self.passes_on_fixture: list[tuple[ScorerCall, Callable[[], object]]] = []
        """The calls that read the live fixture, passed, and cost nothing."""

    @property
    def deadline(self) -> float:
        in_progress = self._in_progress
        return in_progress[1].deadline if in_progress else math.inf

    async def run(self) -> CaseResult:
        if self._run.spec.collect:
            return collected(self._unscored)
        try:
            evidence = Evidence.of(self._unscored, self._job.case)
        except Exception as error:
            self._add("answer", None, Score(None, False, f"it cannot be read: {describe_error(error)}"))
            return self._result()
        if self._fixture:
            evidence.fixture = self._fixture.value
        for call in self._run.scorers.calls(evidence):
            if self._has_expired:
                break
            scores = await (self._score_against_each(call) if call.references else self._score(call))
            for name, score in scores.items():
                self._add(name, call.turn, score)
        return self._result()

    def expire(self) -> CaseResult:
        """The result as of now, when a scorer's deadline has passed. Called from another thread."""
        self._has_expired = True
        if in_progress := self._in_progress:
            call, helper = in_progress
            self._add(call.scorer.name, call.turn, Score(None, False, f"it did not finish within {helper.expire()}"))
            self._spend += helper.close()
        else:  # It returned just as the deadline passed, and later scorers will not run.
            self._add("scorer", None, Score(None, False, "it did not finish in time. Raise scorer_timeout."))
        return self._result()

    def score_again(self, call_with_fixture: Callable[[Context, Callable[[], object]], object]) -> dict[str, bool]:
        """Whether each of `passes_on_fixture` passes now. It blocks. One that raises may have lost its row."""
        verdicts = {}
        for call, function in self.passes_on_fixture:
            helper = HelperCall(call.role, self._job, self._run, self._worker)
            verdicts[call.scorer.name] = False
            with contextlib.suppress(Exception, Stop):
                scores = read_scores(call.scorer, call_with_fixture(helper.context, function), call.evidence)
                verdicts[call.scorer.name] = _have_passed(scores)
            helper.close()
        return verdicts

    async def _score_against_each(self, call: ScorerCall) -> dict[str, Score]:
        verdicts = []
        for number, expected in enumerate(call.references):
            evidence = expecting(call.evidence, expected)
            verdicts.append(await self._score(ScorerCall(call.scorer, evidence, call.turn, reference=number)))
            if self._has_expired or is_perfect(verdicts[-1]):
                break
        return best_of(verdicts)

    async def _score(self, call: ScorerCall) -> dict[str, Score]:
        scorer = call.scorer
        try:
            if scorer.reads_state and (missing := what_is_missing(scorer, call.evidence)):
                raise BadScore(missing)
            evidence = call.evidence
            if self._unscored.answer_fields:
                evidence = evidence_from_state(scorer.scorer, evidence)
            arguments = scorer.arguments(evidence)
            if arguments is None:
                return {}
            args, kwargs = arguments
            spend = self._spend
            if scorer.instant:
                returned = scorer.function(*args, **kwargs)
            else:
                returned = await self._supervised(call, functools.partial(scorer.function, *args, **kwargs))
            scores = read_scores(scorer, returned, call.evidence)
            if self._fixture and "fixture" in scorer.sources and self._spend == spend and _have_passed(scores):
                self.passes_on_fixture.append((call, functools.partial(scorer.function, *args, **kwargs)))
            if self._job.stored or self._unscored.spend.replayed_calls:
                return distrust_passes(scores, call)
            return scores
        except self._worker.propagated:
            raise
        except (BadScore, Stop) as error:
            return {scorer.name: Score(None, False, str(error))}
        except BaseException as error:
            failure = classify(error)
            if failure and failure.kind in ("set_up", "connection"):
                self.has_set_up_error = True
            return {scorer.name: Score(None, False, describe_error(error))}

    async def _supervised(self, call: ScorerCall, function: "functools.partial[object]") -> object:
        """Under a timeout and a trace, and off the event loop if it blocks."""
        if not self._has_reported_answer:
            self._has_reported_answer = True
            self._on_answer(self._job, self._unscored)
        helper = HelperCall(call.role, self._job, self._run, self._worker)
        if isinstance(call.scorer.scorer, Scorer):
            helper.context.run(given_answer.set, function.keywords.get("actual"))
        if self._run.is_recording and isinstance(call.scorer.scorer, JudgeScorer):
            playback = self._run.playback(self._job, call.role)
            helper.context.run(replays_format_1.set, bool(playback and playback.format_1_calls))
        self._in_progress = call, helper
        try:
            if call.scorer.is_async:
                returned = await self._worker.wait(helper.context, cast(Awaitable[object], function()))
            elif self._fixture and "fixture" in call.scorer.sources:
                returned = await self._fixture.call(helper.context, function)
            else:
                returned = await self._worker.call(helper.context, function)
        except Exception:
            helper.check_stopped()
            raise
        else:
            # A replayed call returns at once, but counts for the time that it took.
            if self._run.is_recording and helper.deadline < perf_counter():
                raise BadScore(f"it did not finish within {helper.expire()}")
            return returned
        finally:
            self._in_progress = None
            if helper.cause != "other":
                self._cause = helper.cause
            self._spend += helper.close()

    def _add(self, name: str, turn: int | None, score: Score) -> None:
        if name in self._scores and turn in self._scores[name]:  # Two evaluators chose one key.
            name = unused_name(name, [key for key, turns in self._scores.items() if turn in turns])
        if score.label is not None and name not in self._run.spec.report_only:
            score = without_hidden_failure(name, score)
        self._scores.setdefault(name, {})[turn] = score

    def _as_counted(self, name: str, score: Score) -> Score:
        """A threshold of 0 cannot be missed, so it checks nothing either. ADK's files switch a criterion off so."""
        is_only_reported = name in self._run.spec.report_only or (self._job.case.thresholds or {}).get(name) == 0
        return replace(score, passed=None) if is_only_reported and score.value is not None else score

    def _result(self) -> CaseResult:
        case = self._job.case
        scores = {}
        for name, turns in self._scores.copy().items():  # An abandoned scorer's thread may still add to it.
            if case.thresholds or case.turns:
                scores[name] = combine_turns(turns, (case.thresholds or {}).get(name))
            else:
                scores[name] = turns[None]
        if self._run.spec.report_only or case.thresholds:
            scores = {name: self._as_counted(name, score) for name, score in scores.items()}
        result = conclude(self._unscored, case, scores, self._cause)
        if self._spend != NOTHING:  # Otherwise it stays the shared default, which is not written to disk.
            result.judge_spend = self._spend
        return result


def _have_passed(scores: dict[str, Score]) -> bool:
    return {score.passed for score in scores.values()} - {None} == {True}
