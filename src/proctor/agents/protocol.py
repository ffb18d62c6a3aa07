"""What the engine needs from an agent, and what it offers one."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import Any, Protocol

from ..model.case import TestCase
from ..tracing.recorder import Recorder


class Session(Protocol):
    """One attempt, as its agent sees it. Everything in it is fresh for each attempt."""

    case: TestCase
    recorder: Recorder
    exchanges: list[tuple[Any, Any]]
    """The earlier turns' inputs and answers."""
    approve: Any
    """How this turn answers an approval interrupt; None if it does not."""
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
    return [
        {"role": role, "content": private_copy(content)}
        for exchange in session.exchanges
        for role, content in zip(("user", "assistant"), exchange, strict=True)
    ]


def private_copy(value: Any) -> Any:
    """Agents and scorers may change what they are given; the case and later repeats must not see that."""
    if type(value) is str:
        return value
    try:
        return deepcopy(value)
    except Exception:  # It holds something like a connection, which can only be shared.
        if type(value) is dict:
            return {key: private_copy(item) for key, item in value.items()}
        return [private_copy(item) for item in value] if type(value) is list else value
