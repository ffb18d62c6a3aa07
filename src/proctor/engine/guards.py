"""The reasons to end a run early."""

import threading

from ..model.result import CaseResult
from .jobs import Outcome
from .spec import RunSpec

SET_UP_ERRORS = 5
"""When this many cases, from the first on, die of the same set-up error, the rest would too."""


class Guards:
    """Once `stopped`, no case starts and those in flight finish. Once `halt` is set, they are not waited for.

    With no `spec` they stop nothing by themselves.
    """

    def __init__(self, spec: RunSpec | None = None) -> None:
        self.stopped: str | None = None
        self.is_set_up_fault = False
        self.halt = threading.Event()
        self._max_cost = spec.max_total_cost if spec else None
        self._fail_fast = bool(spec and spec.fail_fast)
        self._spent = 0.0
        self._is_set_up_proven = spec is None
        self._first_errors: dict[str, str] = {}
        """The kind of each case's error, until one shows that the set-up works."""

    @property
    def may_stop(self) -> bool:
        """Whether the next result could end the run."""
        return self._fail_fast or self._max_cost is not None or not self._is_set_up_proven

    def abort(self, reason: str, *, is_set_up_fault: bool = True) -> None:
        self.stopped = reason
        self.is_set_up_fault = is_set_up_fault
        self.halt.set()

    def add_spend(self, usd: float) -> None:
        self._spent += usd
        if self._max_cost is not None and self._spent and round(self._spent, 12) >= self._max_cost:
            self._stop(f"It has spent ${self._spent:.4g}, and max_total_cost is ${self._max_cost:g}.")

    def check_spend(self, result: CaseResult) -> None:
        """For every try, also one that is thrown away."""
        if self._max_cost is None:
            return
        self.add_spend(result.paid_usd)
        if result.answered and (result.cost_usd is None or result.judge_spend.unpriced_calls):
            self._stop(
                f"max_total_cost cannot be enforced, because the cost of case {result.case_id!r} is unknown. "
                "Report its tokens, or give its model's rates in `pricing`."
            )

    def check_outcome(self, outcome: Outcome) -> None:
        """For every outcome that is kept."""
        result = outcome.result
        if self._fail_fast and not (result.passed or result.confirmation):
            self._stop(f"Case {result.case_id!r} did not pass, and fail_fast is set.")
        if not self._is_set_up_proven:
            self._check_set_up(outcome)

    def _check_set_up(self, outcome: Outcome) -> None:
        result = outcome.result
        self._first_errors[result.case_id] = (result.error or "").partition(":")[0]
        is_set_up_error = outcome.failure and outcome.failure.kind in ("set_up", "connection")
        if not is_set_up_error or len(set(self._first_errors.values())) > 1:
            self._is_set_up_proven = True
        elif len(self._first_errors) == SET_UP_ERRORS:
            self._stop(f"The first {SET_UP_ERRORS} cases all died of the same set-up error: {result.error}")
            self.is_set_up_fault = True

    def _stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
