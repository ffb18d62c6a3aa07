"""What passes between a scheduler and its workers."""

from typing import Literal, Protocol

from msgspec import Struct

from .._util.failures import Failure
from ..model.case import TestCase
from ..model.result import NOTHING, CaseResult, Spend


class Unfinished(Struct):
    """An attempt with a fixture that was given up or crashed. The next process knows nothing of it."""

    case: TestCase
    start: str
    """The JSON of the state that it began with."""


class Job(Struct, gc=False):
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
    concurrency: int = 1
    """How many jobs were allowed in flight when it was taken."""
    retries: int = 0
    reruns: int = 0
    wasted: Spend = NOTHING
    """What its earlier tries spent."""
    follows: Unfinished | None = None
    """An attempt just before it, whose leftovers its fixture is checked for."""


Stall = Literal["crowded", "blocked", "unexplained"]
"""Why a timeout may not be the job's own doing.

`crowded`: it finished late, after other cases' short blocking calls. `blocked`: a case that has timed out still blocks
the event loop. `unexplained`: the process stood still, and the cause may be any of its cases.
"""


class Outcome(Struct, array_like=True, gc=False):
    """A job's result, with what the scheduler needs in order to keep it or run the job again."""

    result: CaseResult
    failure: Failure | None = None
    """The agent's, if it is a provider's failure or a broken set-up."""
    is_scorer_set_up_error: bool = False
    stall: Stall | None = None
    counts_as_incident: bool = False
    """It stands for a crash or a stall, as its cause or as a case that could not be run again."""
    fault: str | None = None
    """What has gone wrong with the run itself, which must stop."""
    is_void: bool = False
    """The `fault` decided the result, so it is not kept."""
    unfinished_start: str | None = None
    """As `Unfinished.start`."""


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

    def on_tool(self, job: Job) -> None:
        """The agent may be about to run its first tool."""
        return

    def on_fixture(self, job: Job, blame: str | None) -> None:
        """A fixture's code is about to run, and `blame` is what to report if the process dies. None when it has run."""
        return

    def on_start(self, job: Job, state: bytes) -> None:
        """Its fixture begins with this JSON, which may stand for something that outlives the process."""
        return

    def on_cut_off(self, job: Job, so_far: CaseResult) -> None:
        """The run was halted while this job was in flight, and after it had asked for a tool."""
        return

    def on_abandoned_code(self) -> None:
        """Code that timed out is probably still running in this process."""
        return
