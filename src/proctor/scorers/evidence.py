"""What a scorer may ask for."""

from msgspec import UNSET, Struct

from ..model.case import TestCase
from ..model.result import CaseResult
from ..model.states import Fields
from ..model.thinking import without_thinking
from ..model.trace import Trace

Exchanges = tuple[tuple[object, object], ...]
"""The input and the reply of each turn."""


def replies_without_thinking(exchanges: Exchanges) -> Exchanges:
    return tuple((message, without_thinking(reply)) for message, reply in exchanges)


class Evidence(Struct, gc=False):
    """For a turn of a conversation, each field is that turn's, and the conversations end with it."""

    case: TestCase
    trace: Trace
    output: object
    """What the agent returned."""
    answer: object
    """The same, unless that is a message or a graph's state. Then it is the reply in it."""
    outputs_by_turn: Exchanges = ()
    answers_by_turn: Exchanges = ()
    result: CaseResult | None = None
    """The whole attempt, for its times."""
    fixture: object = UNSET
    """The live object, while there is one."""

    @property
    def answer_fields(self) -> Fields | None:
        """The fields that the answer may be in, if the agent returned a state."""
        by_turn = self.result.answer_fields if self.result else ()
        return by_turn[len(self.outputs_by_turn) - 1] if by_turn else None

    @property
    def expected(self) -> object:
        return self.case.expected_output

    @property
    def input(self) -> object:
        return self.case.goal or self.case.inputs[-1]

    @classmethod
    def of(cls, result: CaseResult, case: TestCase) -> "Evidence":
        outputs = result.conversation
        answers = result.answers_by_turn if outputs else ()
        return cls(case, result.trace, result.actual_output, result.answer, outputs, answers, result)

    def of_turn(self, index: int, case: TestCase) -> "Evidence":
        outputs = self.outputs_by_turn[: index + 1]
        answers = self.answers_by_turn[: index + 1]
        trace = self.trace.of_turn(index)
        return Evidence(case, trace, outputs[-1][1], answers[-1][1], outputs, answers, self.result, self.fixture)
