"""The reasons to end a run early."""

import threading

from ..model.result import CaseResult
from ..settings import Settings
from .jobs import Outcome

SET_UP_STREAK = 5


class Guards:
    """Once `stopped`, no case starts and those in flight finish. Once `halt` is set, they are not waited for."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.stopped: str | None = None
        self.is_set_up_fault = False
        self.halt = threading.Event()
        self._max_cost = settings.max_total_cost if settings else None
        self._fail_fast = bool(settings and settings.fail_fast)
        self._spent = 0.0
        self._first_errors: dict[str, str] | None = {} if settings else None
        """The kind of each case's error so far, until a case shows that the set-up works."""

    @property
    def are_watching(self) -> bool:
        return self._fail_fast or self._max_cost is not None or self._first_errors is not None

    def abort(self, reason: str, *, is_set_up_fault: bool = True) -> None:
        self.stopped, self.is_set_up_fault = reason, is_set_up_fault
        self.halt.set()

    def add_spend(self, usd: float) -> None:
        self._spent += usd
        if self._max_cost is not None and round(self._spent, 12) >= self._max_cost and self._spent:
            self._stop(f"It has spent ${self._spent:.4g}, and max_total_cost is ${self._max_cost:g}.")

    def count_spend(self, result: CaseResult) -> None:
        if self._max_cost is None:
            return
        self.add_spend(result.paid_usd)
        if result.answered and (result.cost_usd is None or result.judge_spend.unpriced_calls):
            self._stop(
                f"max_total_cost cannot be enforced, because the cost of case {result.case_id!r} is unknown. "
                "Report its tokens, or give its model's rates in `pricing`."
            )

    def judge(self, outcome: Outcome) -> None:
        result = outcome.result
        if self._fail_fast and not (result.passed or result.confirmation):
            self._stop(f"Case {result.case_id!r} did not pass, and fail_fast is set.")
        if (errors := self._first_errors) is None:
            return
        errors[result.case_id] = (result.error or "").partition(":")[0]
        if not (outcome.failure and outcome.failure.kind in ("set_up", "connection")) or len(set(errors.values())) > 1:
            self._first_errors = None
        elif len(errors) == SET_UP_STREAK:
            self._stop(f"The first {SET_UP_STREAK} cases all died of the same set-up error: {result.error}")
            self.is_set_up_fault = True

    def _stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
