"""What a child process tells its supervisor, as lines of JSON. The other direction is a stream of pickles."""

from msgspec import Struct

from ....model.result import CaseResult
from ...jobs import Outcome


class Loaded(Struct, tag=True, array_like=True):
    agent_name: str
    checks_every_case: bool


class Checked(Struct, tag=True, array_like=True):
    pass


class Refused(Struct, tag=True, array_like=True):
    reason: str


class Alive(Struct, tag=True, array_like=True):
    pass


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


Message = Loaded | Checked | Refused | Alive | Answered | Finished | Retiring
