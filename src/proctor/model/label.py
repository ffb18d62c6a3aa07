"""What someone who read an attempt says of it."""

import hashlib
import json
from typing import Annotated, Any, NamedTuple

from msgspec import UNSET, Meta, Struct

from .._util.values import plain
from .case import TestCase
from .result import CaseResult


class Label(Struct, omit_defaults=True, frozen=True, forbid_unknown_fields=True):
    passed: bool | None = None
    """None for a note alone, which does not make the attempt a labelled one."""
    note: str = ""
    correction: Any = UNSET
    """What the answer should have been. It comes only with a fail."""
    turn: Annotated[int, Meta(ge=1)] | None = None
    """The turn of a conversation that is corrected, counted from 1."""

    def __post_init__(self) -> None:
        if self.correction is not UNSET and self.passed is not False:
            raise ValueError("only an answer that is labelled fail can be corrected")
        if self.turn is not None and self.correction is UNSET:
            raise ValueError("a turn is named only with a corrected answer")


class AttemptKey(Struct, frozen=True):
    """One answer of one attempt. A retry has the same id and repeat, and another digest."""

    case_id: str
    repeat: int
    digest: str

    @classmethod
    def of(cls, case: TestCase, result: CaseResult) -> "AttemptKey":
        """Of a case and a result as they were stored. Scores, checks and prices are no part of it."""
        calls = [(call.name, call.args) for call in result.tool_calls]
        parts = [case.inputs, case.goal, result.started_at, result.actual_output, result.conversation, calls]
        # Not `to_json`, which masks the secrets of whichever process happens to ask.
        digest = hashlib.sha256(json.dumps(plain(parts), sort_keys=True).encode())
        return cls(result.case_id, result.repeat, digest.hexdigest()[:32])


class LabelledAttempt(NamedTuple):
    case: TestCase
    result: CaseResult
    label: Label
