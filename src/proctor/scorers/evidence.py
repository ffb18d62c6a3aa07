"""What a scorer may ask for."""

from typing import Any

from msgspec import Struct

from ..model.case import TestCase
from ..model.trace import Trace


class Evidence(Struct):
    """For a turn of a conversation, `case` and `trace` are that turn's."""

    actual: Any
    case: TestCase
    trace: Trace
    conversation: tuple[tuple[Any, Any], ...] = ()

    @property
    def expected(self) -> Any:
        return self.case.expected_output

    @property
    def input(self) -> Any:
        if self.case.goal:
            return self.case.goal
        return self.case.turns[-1].input_data if self.case.turns else self.case.input_data
