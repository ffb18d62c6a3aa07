"""What passes between a schedule and its workers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from ..failures import Failure
from ..model.case import TestCase
from ..model.result import NOTHING, CaseResult, Spend
from ..settings import Settings

if TYPE_CHECKING:
    from .schedule import Schedule


class Recipe(Struct):
    """All that a process needs to run cases. The agent and the scorers are objects, or references to them."""

    agent: Any
    scorers: list[Any]
    settings: Settings
    import_paths: list[str] = []


class Job(Struct):
    slot: int
    """Its place among the results."""
    case: TestCase
    repeat: int = 0
    confirmation: bool = False
    stored: CaseResult | None = None
    """An earlier answer to score again, instead of calling the agent."""
    company: int | None = None
    """For a case under suspicion, the most cases that may be in flight with it, itself included."""
    retries: int = 0
    reruns: int = 0
    wasted: Spend = NOTHING

    def timeout(self, settings: Settings) -> float | None:
        return self.case.timeout or settings.timeout

    def scorer_timeout(self, settings: Settings) -> float | None:
        return settings.scorer_timeout or settings.timeout


class Outcome(Struct, array_like=True):
    result: CaseResult
    failure: Failure | None = None
    suspect: bool = False
    """It timed out while something had stalled its process, so it may only be a victim."""


class Executor(Protocol):
    """Somewhere for cases to run."""

    def needs_this_thread(self, cases: Sequence[TestCase]) -> bool:
        """Whether `run` must be called on the caller's own thread."""
        return False

    def prepare(self, cases: Sequence[TestCase]) -> str:
        """Load the agent and the scorers, check the cases against them, and return the agent's name."""

    def run(self, schedule: "Schedule") -> None:
        """Work until the schedule is done."""

    def close(self) -> None: ...


def always_checked(case: TestCase) -> bool:
    """Whether the case needs checking beforehand, whatever the agent and the scorers."""
    return bool(case.turns or case.goal or case.scorers or case.thresholds)
