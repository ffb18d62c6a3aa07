"""The reasons to end a run early."""

import threading

from ..model.result import CaseResult
from .jobs import Outcome
from .spec import RunSpec

SET_UP_ERRORS = 5
"""When this many cases, from the first on, die of the same set-up error, the rest would too."""


class _SetUpCheck:
    """Follows the first results for the agent, or for the scorers, until one shows that their set-up works."""

    def __init__(self) -> None:
        self.works = False
        self.errors: dict[str, str] = {}
        """The kind of error, by case."""

    def add_error(self, result: CaseResult, kind: str) -> bool:
        """Tell whether the set-up is now shown to be broken."""
        self.errors[result.case_id] = kind
        self.works = len(set(self.errors.values())) > 1
        return not self.works and len(self.errors) == SET_UP_ERRORS


class Guards:
    """Once `stopped`, no case starts and those in flight finish. Once `halt` is set, they are not waited for.

    With no `spec` they stop nothing by themselves, and leave that to the guards of the run.
    """

    def __init__(self, spec: RunSpec | None = None) -> None:
        self.stopped: str | None = None
        self.is_set_up_fault = False
        self.halt = threading.Event()
        self._is_passive = spec is None
        self._max_cost = spec.max_total_cost if spec else None
        self._fail_fast = bool(spec and spec.fail_fast)
        self.spent = 0.0
        self._agent = _SetUpCheck()
        self._scorers = _SetUpCheck()

    @property
    def may_stop(self) -> bool:
        """Whether the next result could end the run."""
        if self._is_passive:
            return False
        doubts_scorers = bool(self._scorers.errors) and not self._scorers.works
        return self._fail_fast or self._max_cost is not None or not self._agent.works or doubts_scorers

    def abort(self, reason: str, *, is_set_up_fault: bool = True) -> None:
        self.stopped = reason
        self.is_set_up_fault = is_set_up_fault
        self.halt.set()

    def add_spend(self, usd: float) -> None:
        self.spent += usd
        if self._max_cost is not None and self.spent and round(self.spent, 12) >= self._max_cost:
            self._stop(f"It has spent ${self.spent:.4g}, and max_total_cost is ${self._max_cost:g}.")

    def check_spend(self, outcome: Outcome) -> None:
        """For every try, also one that is thrown away."""
        if self._max_cost is None:
            return
        result = outcome.result
        self.add_spend(result.paid_usd)
        if _has_unknown_cost(outcome):
            remedy = "Report its tokens, or give its model's rates in `pricing`."
            if not result.answered:
                remedy = f"It ended without an answer: {result.error}"
            self._stop(
                f"max_total_cost cannot be enforced, because the cost of case {result.case_id!r} is unknown. {remedy}"
            )

    def check_outcome(self, outcome: Outcome) -> bool:
        """For every final outcome. Tell whether it is to be stored."""
        if self._is_passive:
            return True
        result = outcome.result
        if outcome.fault:
            self._stop_for_set_up(outcome.fault)
        if self._fail_fast and result.has_failed and not result.confirmation:
            self._stop(f"Case {result.case_id!r} did not pass, and fail_fast is set.")
        if not self._agent.works:
            self._check_agent(outcome)
        if not self._scorers.works:
            self._check_scorers(outcome)
        return not outcome.is_void

    def _check_agent(self, outcome: Outcome) -> None:
        result, failure = outcome.result, outcome.failure
        # Once a model has answered or a tool has been called, a failed connection is the tool's, or passing trouble.
        got_going = result.spend.tokens or result.tool_calls
        if not failure or not (failure.kind == "set_up" or (failure.kind == "connection" and not got_going)):
            self._agent.works = True
        elif self._agent.add_error(result, (result.error or "").partition(":")[0]):
            self._stop_for_set_up(f"The first {SET_UP_ERRORS} cases all died of the same set-up error: {result.error}")

    def _check_scorers(self, outcome: Outcome) -> None:
        """A case that the failing scorer did not judge shows nothing either way."""
        result = outcome.result
        if outcome.is_scorer_set_up_error:
            failed = next(
                (name for name, score in result.scores.items() if score.value is None and score.passed is False), ""
            )
            if self._scorers.add_error(result, failed):
                self._stop_for_set_up(
                    f"A scorer died of a set-up error on its first {SET_UP_ERRORS} cases: {result.error}"
                )
        elif result.judge_spend.tokens or (
            self._scorers.errors and result.scores.keys() & self._scorers.errors.values()
        ):
            self._scorers.works = True

    def _stop_for_set_up(self, reason: str) -> None:
        if not self.is_set_up_fault:
            self.stopped = reason
            self.is_set_up_fault = True

    def _stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason


def _has_unknown_cost(outcome: Outcome) -> bool:
    result = outcome.result
    if result.judge_spend.unpriced_calls:
        return True
    if result.rescored:
        return False
    # A refused request costs nothing, even one that an untraced agent made.
    was_refused = outcome.failure and outcome.failure.kind in ("rate_limit", "set_up") and not result.trace.spans
    if result.user_spend.unpriced_calls or result.fixture_spend.unpriced_calls:
        return True
    return result.cost_usd is None and not was_refused
