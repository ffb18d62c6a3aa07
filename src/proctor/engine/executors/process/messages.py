"""What a child process tells its supervisor, as lines of JSON. The other direction is a stream of pickles."""

from msgspec import Struct

from ....model.report import Fingerprint
from ....model.result import CaseResult
from ...jobs import Outcome
from ...spec import LoadedInfo


class Loaded(Struct, tag=True, array_like=True):
    fingerprint: Fingerprint
    checks_every_case: bool


class Checked(Struct, tag=True, array_like=True):
    info: LoadedInfo


class Refused(Struct, tag=True, array_like=True):
    reason: str


class Alive(Struct, tag=True, array_like=True):
    has_used_server: bool = False
    """Killed at once, it would leave its threads on a LangGraph server."""


class Secrets(Struct, tag=True, array_like=True):
    """All that the child knows, which may be more than its parent does."""

    pickled: bytes
    """A value from the environment need not be valid Unicode, which JSON would require."""


class ToolAskedFor(Struct, tag=True, array_like=True):
    """So that the job is not run again if the process dies."""

    slot: int


class InFixture(Struct, tag=True, array_like=True):
    """So that a fixture which kills the process is not taken for the agent."""

    slot: int
    blame: str | None


class Started(Struct, tag=True, array_like=True):
    """A fixture's start that differs from the last. If the process dies, the next can tell what was left behind."""

    slot: int
    state: str


class TornDown(Struct, tag=True, array_like=True):
    """It was told to end, and no fixture is left."""


class Answered(Struct, tag=True, array_like=True):
    """So that a scorer which kills the process does not take the answer with it."""

    slot: int
    unscored: CaseResult


class Finished(Struct, tag=True, array_like=True):
    slot: int
    outcome: Outcome


class Retiring(Struct, tag=True, array_like=True):
    """It will finish these jobs and start no other, because it holds code that only a kill can stop."""

    slots: list[int]


Message = (
    Loaded
    | Checked
    | Refused
    | Alive
    | Secrets
    | ToolAskedFor
    | InFixture
    | Started
    | TornDown
    | Answered
    | Finished
    | Retiring
)
