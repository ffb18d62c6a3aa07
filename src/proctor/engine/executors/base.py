"""What a run needs from the place where its cases run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ...model.case import TestCase
from ..scheduler import Scheduler


class Executor(ABC):
    def needs_calling_thread(self, cases: Sequence[TestCase]) -> bool:
        """Whether `run` calls the agent on its own thread, which should then be the user's."""
        return False

    @abstractmethod
    def prepare(self, cases: Sequence[TestCase]) -> str:
        """Load the agent and the scorers, check the cases against them, and return the agent's name."""

    @abstractmethod
    def run(self, scheduler: Scheduler) -> None:
        """Work until the scheduler is done."""

    @abstractmethod
    def close(self) -> None: ...
