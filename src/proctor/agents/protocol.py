"""What the engine needs from an agent, and what it offers one."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from ..model.answers import answer_text
from ..model.case import TestCase
from ..model.copies import private_copy
from ..settings import Settings
from ..tracing.recorder import Recorder

MAX_RESUMES = 100
"""The most approvals that an adapter answers in one turn."""


class Session(Protocol):
    """One attempt, as its agent sees it. Everything in it is fresh for each attempt."""

    case: TestCase
    recorder: Recorder
    exchanges: list[tuple[Any, Any]]
    """The earlier turns' inputs and answers."""
    approve: Any
    """How this turn answers an approval interrupt; None if it does not."""
    deadline: float
    """When the attempt will be given up, by `time.perf_counter`."""
    memory: Any
    """The adapter's own, from turn to turn. None at first."""

    def call(self, function: Callable[..., Any], *args: Any) -> Awaitable[Any]:
        """Run blocking code under this attempt's trace. A result that is awaitable is awaited too."""

    def wait(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        """Await async code under this attempt's trace."""


class Agent(ABC):
    """An adapter. `respond` may be driven without an event loop, so it awaits nothing but the session's two methods."""

    name = "agent"
    is_async = False
    """Whether its cases are tasks on the event loop, or threads."""

    def prepare(self, settings: Settings) -> None:  # noqa: B027
        """Raise ProctorError if a run with these settings cannot work. Called before any case runs."""

    def check(self, case: TestCase) -> None:  # noqa: B027
        """Raise ProctorError if the case cannot be put to this agent. Called before any case runs."""

    def checks_inputs(self) -> bool:
        """Whether `check` needs to see every case, and not only conversations."""
        return False

    @abstractmethod
    async def respond(self, message: Any, session: Session) -> Any:
        """The answer to one turn: a bare value or an AgentOutput. To pause, set `session.recorder.paused`."""


def history_of(session: Session) -> list[dict[str, Any]]:
    """The earlier turns as chat messages."""
    history: list[dict[str, Any]] = []
    for said, answer in session.exchanges:
        history.append({"role": "user", "content": private_copy(said)})
        history.append({"role": "assistant", "content": answer_text(answer)})
    return history
