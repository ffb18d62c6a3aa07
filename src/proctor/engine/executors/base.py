"""What a run needs from the place where its cases run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from ...model.case import TestCase
from ...model.report import Fingerprint
from ..scheduler import Scheduler
from ..spec import LoadedInfo


class RunsJobs(Protocol):
    def run(self, scheduler: Scheduler) -> None:
        """Work until the scheduler is done."""


class Executor(ABC):
    def needs_calling_thread(self, cases: Sequence[TestCase]) -> bool:
        """Whether `run` calls the agent on its own thread, which should then be the user's."""
        return False

    @abstractmethod
    def prepare(self, cases: Sequence[TestCase]) -> LoadedInfo:
        """Load the agent and the scorers, and check the cases against them."""

    @abstractmethod
    def fingerprint(self) -> Fingerprint:
        """Of what `prepare` loaded."""

    @abstractmethod
    def run(self, scheduler: Scheduler) -> None: ...

    @abstractmethod
    def close(self) -> None: ...
