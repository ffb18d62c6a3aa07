"""What the engine needs from an agent, and what it offers one."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from .._util.errors import ProctorError
from ..model.case import TestCase
from ..model.states import Fields
from ..model.trace import Message
from ..tracing.recorder import Recorder

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

MAX_RESUMES = 100
"""The most approvals that an adapter answers in one turn."""


def has_several_turns(case: TestCase) -> bool:
    return len(case.turns) > 1 or bool(case.goal)


class Session(Protocol):
    """One attempt, as its agent sees it. Everything in it is fresh for each attempt."""

    case: TestCase
    recorder: Recorder
    exchanges: list[tuple[object, object]]
    """The input and the output of each earlier turn."""
    approve: object
    """How this turn answers an approval interrupt; None if it does not."""
    memory: Any
    """The adapter's own, from turn to turn. None at first."""
    fixture: object
    """The attempt's, or `msgspec.UNSET`."""
    final_state: object
    """An adapter that `has_final_state` sets it at each turn."""

    @property
    def deadline(self) -> float:
        """When the attempt will be given up, by `time.perf_counter`."""

    def history(self) -> list[Message]:
        """The earlier turns as chat messages."""

    def call(self, function: Callable[..., T], *args: object) -> Awaitable[T]:
        """Run blocking code under this attempt's trace. A result that is awaitable is awaited too."""

    def wait(self, awaitable: Awaitable[T]) -> Awaitable[T]:
        """Await async code under this attempt's trace."""


class Agent(ABC):
    """An adapter. `respond` may be driven without an event loop, so it awaits nothing but `call` and `wait`."""

    name = "agent"
    is_async = False
    """Whether its cases are tasks on the event loop, or threads."""
    takes_state = False
    """Whether it passes a case's `state` on. If not, such a case is refused."""
    needs_fixture = False
    """If so, a case with no fixture is refused."""
    allows_fixture = True
    """If not, a case with a fixture is refused."""
    has_final_state = False
    """Whether it has a state of its own, to check where the fixture has none."""
    is_recordable = True
    """Whether its model calls are made in this process, where they can be recorded and replayed."""
    returns_whole_output = False
    """Whether `respond` gives a framework's whole output, of which the result keeps only the answer."""
    returns_answer = False
    """Whether `respond` gives the model's own output, which is the answer as a whole whatever its fields are called."""
    output_keys: Collection[str] = ()
    """The keys of what `respond` gives, if they are known beforehand."""

    def with_configurable(self, values: Mapping[str, object]) -> "Agent":
        """A copy that passes the setting `configurable` on."""
        raise ProctorError(
            f"The agent {self.name} cannot take the setting configurable, which is for a graph or a chain. Remove it."
        )

    def connect(self, loop: "asyncio.AbstractEventLoop | None") -> "Agent":
        """The adapter to use, once its server has said what it serves. Called before `check`."""
        return self

    def prepare(self) -> None:  # noqa: B027
        """Raise ProctorError if the agent is not ready. Called before any case runs."""

    def check(self, case: TestCase) -> None:  # noqa: B027
        """Raise ProctorError if the case cannot be put to this agent. Called before any case runs."""

    def checks_inputs(self) -> bool:
        """Whether `check` needs to see every case, and not only conversations and those with a state."""
        return False

    def is_state(self, keys: Collection[str]) -> bool:
        """Whether an output with these keys is a state, which holds the input and the steps beside the answer."""
        return False

    def possible_answers(self, case: TestCase) -> Fields:
        """The fields of its state that the answer to this case may be in, if that is known beforehand."""
        return ()

    @abstractmethod
    async def respond(self, message: Any, session: Session) -> object:
        """The reply to one turn: a bare value or an AgentOutput. To pause, call `session.recorder.set_paused_at`."""
