"""What is asked of an agent, and what is expected of it."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import asdict

from .errors import ProctorError
from .values import plain, scrub, to_json

LABELS = ("category", "metadata", "must_pass", "unchecked")
"""The fields that describe a case, and are no part of what it asks or checks."""


class ExpectedCall(Struct, omit_defaults=True, frozen=True, forbid_unknown_fields=True):
    """`args=None` accepts any arguments. `index` pins the call to a position, counted from 0."""

    name: str
    args: dict[str, Any] | None = None
    index: int | None = None


class Expectations(Struct, kw_only=True, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """What a case and a turn have in common. Each method returns a new object."""

    tools: tuple[ExpectedCall, ...] | None = None
    """None leaves tool calls unchecked; empty means that there must be none."""
    forbidden_tools: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    approve: Any = None
    """The reply to an approval interrupt: True, False, or the value to resume with. None leaves it unanswered."""

    def __post_init__(self) -> None:
        if self.tools is not None:
            self.tools = tuple(map(_expected_call, _several(self.tools)))
        if self.contains or self.not_contains or self.forbidden_tools:
            self.contains = _texts("contains", self.contains)
            self.not_contains = _texts("not_contains", self.not_contains)
            self.forbidden_tools = _texts("forbidden_tools", self.forbidden_tools)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{**asdict(self), **changes})

    def expect_no_tools(self) -> Self:
        if self.tools:
            raise ProctorError("expect_no_tools() contradicts the tool calls already expected. Keep one or the other.")
        return self.replace(tools=())

    def expect_tool_call(self, name: str, args: dict[str, Any] | None = None) -> Self:
        return self._expect(ExpectedCall(name, args))

    def expect_tool_at(self, name: str, index: int) -> Self:
        return self._expect(ExpectedCall(name, index=index))

    def forbid_tool(self, name: str) -> Self:
        return self.replace(forbidden_tools=(*self.forbidden_tools, name))

    def expect_output_contains(self, text: str) -> Self:
        return self.replace(contains=(*self.contains, text))

    def expect_output_not_contains(self, text: str) -> Self:
        return self.replace(not_contains=(*self.not_contains, text))

    def _expect(self, call: ExpectedCall) -> Self:
        if self.tools == ():
            raise ProctorError(f"Expecting a call to {call.name} contradicts expect_no_tools(). Keep one or the other.")
        return self.replace(tools=(*(self.tools or ()), call))


class Turn(Expectations):
    """One user message of a conversation, and what is expected of the reply."""

    input_data: Any
    expected_output: Any = UNSET


class _Additions(Expectations, kw_only=True):
    baseline_steps: int | None = None
    max_tokens: int | None = None
    max_cost_usd: float | None = None
    max_latency_ms: float | None = None
    max_tool_calls: int | None = None
    timeout: float | None = None
    must_pass: bool = False
    turns: tuple[Turn, ...] = ()
    goal: str | None = None
    """What a simulated user wants. `input_data`, if given, is that user's first message."""
    max_turns: int | None = None
    state: dict[str, Any] | None = None
    """The initial state of the graph or the served session."""
    scorers: tuple[Any, ...] = ()
    """Built-in scorers for this case alone, as in a suite file: `"fuzzy"` or `{"fuzzy": {"threshold": 0.9}}`."""
    thresholds: dict[str, float] | None = None
    """By scorer name: pass on the mean over turns, instead of on every turn."""
    unchecked: tuple[str, ...] = ()
    """Criteria that the case's file asks for and Proctor cannot check. Reports name them."""


class TestCase(_Additions):
    """One input with its expectations and budgets. Leaving `expected_output` out differs from expecting None."""

    __test__: ClassVar[bool] = False

    case_id: str
    input_data: Any = UNSET
    expected_output: Any = UNSET
    max_steps: int | None = None
    category: str = "default"
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            Expectations.__post_init__(self)
            self._check()
        except ProctorError as error:
            raise ProctorError(f"Case {self.case_id!r}: {error}") from None

    def _check(self) -> None:
        if isinstance(self.case_id, int):
            self.case_id = str(self.case_id)
        if not (isinstance(self.case_id, str) and self.case_id and isinstance(self.category, str)):
            raise ProctorError("the id and the category must be text, and the id cannot be empty.")
        if self.turns:
            self.turns = tuple(map(_turn, self.turns))
            if self.goal or self.input_data is not UNSET:
                raise ProctorError("turns cannot be combined with an input or a goal. Make the input the first turn.")
        elif self.input_data is UNSET and not self.goal:
            raise ProctorError("there is no input. Give it an input, turns or a goal.")
        limits = (
            self.max_steps,
            self.baseline_steps,
            self.max_tokens,
            self.max_cost_usd,
            self.max_latency_ms,
            self.max_tool_calls,
            self.timeout,
            self.max_turns,
        )
        if limits != _NO_LIMITS:
            for name, limit in zip(_LIMITS, limits, strict=True):
                if limit is not None:
                    _check_limit(name, limit)
                    setattr(self, name, _LIMITS[name](limit))  # 5 is stored as 5.0, and must not look edited then.
        if type(self.metadata) is not dict or self.must_pass is not False or self.goal or self.state or self.thresholds:
            self._check_additions()

    def _check_additions(self) -> None:
        """A value of the wrong type would be stored, and then keep the run from opening."""
        if self.metadata is None or isinstance(self.metadata, Mapping):
            self.metadata = dict(self.metadata or {})
        kinds = {"metadata": dict, "must_pass": bool, "goal": str | None, "state": dict | None}
        for name, kind in (kinds | {"thresholds": dict[str, float] | None}).items():
            try:
                msgspec.convert(getattr(self, name), kind)
            except msgspec.ValidationError as error:
                raise ProctorError(f"{name} cannot be {getattr(self, name)!r}: {error}.") from None

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.goal)

    def storable(self) -> "TestCase":
        """This case with its values as plain data."""
        is_text = type(self.input_data) is str and (type(self.expected_output) is str or self.expected_output is UNSET)
        holds_objects = self.metadata or self.tools or self.state or self.approve or self.scorers or self.thresholds
        if is_text and not holds_objects:
            return self
        return msgspec.convert(plain(self), TestCase)

    def digest(self) -> str:
        """Changes when the question or its checks change; the id, category and metadata are only labels."""
        data = msgspec.to_builtins(self.storable())
        for label in ("case_id", *LABELS):
            data.pop(label, None)
        data = msgspec.json.decode(to_json(data))
        return hashlib.sha256(msgspec.json.encode(data, order="sorted")).hexdigest()[:16]


_LIMITS = {
    "max_steps": int,
    "baseline_steps": int,
    "max_tokens": int,
    "max_cost_usd": float,
    "max_latency_ms": float,
    "max_tool_calls": int,
    "timeout": float,
    "max_turns": int,
}
_NO_LIMITS = (None,) * len(_LIMITS)


def _check_limit(name: str, limit: Any) -> None:
    whole = _LIMITS[name] is int
    positive = name in ("timeout", "max_turns")
    is_number = isinstance(limit, int if whole else int | float) and not isinstance(limit, bool)
    if not is_number or not 0 <= limit < math.inf or (positive and limit == 0):
        kind, floor = "a whole number" if whole else "a number", "above 0" if positive else "of 0 or more"
        raise ProctorError(f"{name} must be {kind} {floor}, not {limit!r}.")


def _several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else (value,)


def _texts(name: str, value: Any) -> tuple[str, ...]:
    texts = tuple(_several(value))
    if not all(isinstance(text, str) and text for text in texts):
        raise ProctorError(f"{name} must be text or a list of texts, none of them empty, not {value!r}.")
    return texts


def _expected_call(call: Any) -> ExpectedCall:
    try:
        checked = msgspec.convert(plain({"name": call} if isinstance(call, str) else call), ExpectedCall)
    except msgspec.ValidationError as error:
        raise ProctorError(f"an expected tool call is a name or {{name, args}}, not {call!r} ({error}).") from None
    if (checked.index or 0) < 0:
        raise ProctorError(f"the index of {checked.name} counts from 0, and cannot be {checked.index}.")
    return checked


def _turn(turn: Any) -> Turn:
    if isinstance(turn, Turn):
        return turn
    if not isinstance(turn, Mapping):
        return Turn(turn)
    names = {"input": "input_data", "expected": "expected_output"}
    try:
        return Turn(**{names.get(key, str(key)): value for key, value in turn.items()})
    except TypeError as error:
        raise ProctorError(f"a turn has an input and, if wanted, expected, tools or contains ({error}).") from None


def check_ids(cases: Iterable[TestCase]) -> None:
    """Results, resumes and baselines are all matched by id, so ids must be unique and survive being stored."""
    positions: dict[str, int] = {}
    for position, case in enumerate(cases, 1):
        if not isinstance(case, TestCase):
            raise ProctorError(f"Case {position} is a {type(case).__name__}. Pass TestCase objects, or use load_cases.")
        first = positions.setdefault(case.case_id, position)
        if first != position:
            raise ProctorError(f"Cases {first} and {position} share the id {case.case_id!r}. Rename one of them.")
    ids = "\n".join(positions)
    if scrub(ids) != ids:
        position = next(position for case_id, position in positions.items() if scrub(case_id) != case_id)
        raise ProctorError(f"The id of case {position} holds a secret's value or a broken character. Rename it.")
