"""What passes between a scheduler and its workers."""

from typing import Protocol

from msgspec import Struct

from .._util.failures import Failure
from ..model.case import TestCase
from ..model.result import NOTHING, CaseResult, Spend


class Job(Struct):
    """One attempt that is to be run."""

    slot: int
    """Its place among the results."""
    case: TestCase
    repeat: int = 0
    confirmation: bool = False
    stored: CaseResult | None = None
    """An earlier answer to score again, instead of calling the agent."""
    max_in_flight: int | None = None
    """For a case that may have hung or crashed its process: how many may run at once, itself included."""
    retries: int = 0
    reruns: int = 0
    wasted: Spend = NOTHING
    """What its earlier tries spent."""


class Outcome(Struct, array_like=True):
    """A job's result, with what the scheduler needs in order to keep it or run the job again."""

    result: CaseResult
    failure: Failure | None = None
    was_stalled: bool = False
    """It timed out while its whole process was stalled, so another case may be the cause."""


class JobQueue(Protocol):
    """Where a pool's jobs come from and their outcomes go. Every method may be called from any thread."""

    def take(self) -> Job | None:
        """The next job, if one may start now."""

    def finish(self, job: Job, outcome: Outcome) -> None:
        """Take the outcome of a job that was taken."""

    def available(self) -> int:
        """How many jobs could be taken now."""

    def on_answer(self, job: Job, unscored: CaseResult) -> None:
        """The agent has answered, and a scorer that might hang or crash is about to run."""
        return

    def on_abandoned_code(self) -> None:
        """Code that timed out is probably still running in this process."""
        return
