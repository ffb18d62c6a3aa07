"""What an agent gives back, and the verdict on one attempt."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import make_dataclass
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct, json
from msgspec.structs import asdict, replace

from .._util.values import plain, to_json
from .final_state import FinalState, StateChange
from .states import Fields, answer_in
from .thinking import without_thinking
from .trace import ModelCall, Span, ToolCall, Trace

Status = Literal["passed", "failed", "error", "timeout", "over_budget", "interrupted", "scorer_error", "collected"]
Cause = Literal["crash", "replay_miss", "other"]
"""`crash`: its process died. One that was killed for hanging is a timeout. `replay_miss`: a call was not recorded."""
ERROR_STATUSES = frozenset({"error", "timeout", "scorer_error"})
_MAX_STATE = 20_000


class _Unreported(int):
    """Equal to 0, yet told apart from a 0 that the agent reported."""


def reported(count: int) -> int | None:
    return None if isinstance(count, _Unreported) else count


class AgentOutput(Struct):
    """An answer together with what it took, for agents whose calls Proctor cannot see."""

    result: Any
    steps: int = _Unreported()
    tokens: int = _Unreported()
    input_tokens: int | None = None
    output_tokens: int | None = None
    model: str | None = None
    tool_calls: Sequence[Any] | None = None
    """Names, `{"name": ..., "args": ...}` mappings, or objects with those attributes."""


class Score(Struct, omit_defaults=True, frozen=True, gc=False):
    """`passed=None` from a scorer leaves the verdict to the pass threshold.

    In a result, a score with no value is either a scorer's failure (`passed` is False) or a label (`passed` is None).
    One with a value and no `passed` is only reported.
    """

    value: float | None
    passed: bool | None = None
    reason: str = ""
    label: Any = None
    """A category, which checks nothing: LangSmith's `value`. Empty text where the scorer gave only a comment."""
    details: dict[str, Any] | None = None
    """An evaluator's `correction`, `feedback_config`, `evaluator_info` and `extra`, which a push passes on."""
    violations: tuple[str, ...] = ()
    """Each thing that the case forbids and the agent did, such as "calls the forbidden refund"."""

    def with_label(self) -> "Score":
        """Proctor 0.1 stored a label as the reason."""
        if self.value is None and self.passed is None and self.label is None:
            return Score(None, label=self.reason)
        return self


class Spend(Struct, omit_defaults=True, frozen=True):
    """The known part of some model calls' tokens and cost, and how many calls are missing from each."""

    tokens: int = 0
    cost_usd: float = 0.0
    replayed_usd: float = 0.0
    """The part of `cost_usd` that came from a recording, and was not paid again."""
    uncounted_calls: int = 0
    unpriced_calls: int = 0
    replayed_calls: int = 0
    estimated_calls: int = 0

    @classmethod
    def of(cls, calls: Iterable[ModelCall]) -> "Spend":
        total = cls()
        for call in calls:
            cost = call.cost_usd or 0.0
            total += cls(
                tokens=call.usage.total if call.usage else 0,
                cost_usd=cost,
                replayed_usd=cost if call.replayed else 0.0,
                uncounted_calls=int(call.usage is None),
                unpriced_calls=int(call.cost_usd is None or call.lacks_fees),
                replayed_calls=int(call.replayed),
                estimated_calls=int(call.priced_as == "estimate"),
            )
        return total

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.tokens + other.tokens,
            self.cost_usd + other.cost_usd,
            self.replayed_usd + other.replayed_usd,
            self.uncounted_calls + other.uncounted_calls,
            self.unpriced_calls + other.unpriced_calls,
            self.replayed_calls + other.replayed_calls,
            self.estimated_calls + other.estimated_calls,
        )

    @property
    def paid_usd(self) -> float:
        return self.cost_usd - self.replayed_usd


NOTHING = Spend()
UNSEEN = Spend(uncounted_calls=1, unpriced_calls=1)
"""An agent that showed no model call may still have made some."""
NO_TRACE = Trace()


class FailedTurn(Struct, frozen=True):
    """The turn in which a conversation was cut short."""

    number: int
    """From 1."""
    input: Any


Reader = Literal["scorer", "fixture", "mock"]


class Read(Struct, array_like=True, frozen=True, order=True):
    """A value, a file or an environment variable that the code which tests an agent has read."""

    reader: Reader
    name: str
    digest: str
    """Empty if the run itself has changed it."""


class CaseResult(Struct, omit_defaults=True, gc=False):
    """One attempt at one case."""

    case_id: str
    passed: bool
    correctness_score: float
    actual_output: Any
    steps_taken: int
    tokens_used: int | None
    """None when any of it is unknown; `spend` has the known part."""
    latency_ms: float
    error: str | None
    status: Status = "passed"
    category: str = "default"
    repeat: int = 0
    efficiency_score: float | None = None
    cost_usd: float | None = None
    """None when any of it is unknown; `spend` has the known part."""
    scores: dict[str, Score] = {}
    model_calls: int = 0
    trace: Trace = NO_TRACE
    started_at: float = 0.0
    """Seconds since the epoch."""
    spend: Spend = UNSEEN
    """The agent's, failed tries included."""
    judge_spend: Spend = NOTHING
    user_spend: Spend = NOTHING
    """The simulated user's."""
    retry_spend: Spend = NOTHING
    """The part of `spend` that went on tries that were thrown away."""
    answered: bool = True
    """False when the agent did not finish, so that there was nothing to score."""
    steps_known: bool = False
    """False when the agent neither showed nor reported its steps."""
    conversation: tuple[tuple[Any, Any], ...] = ()
    """The input and the answer of each turn, for a conversation."""
    retries: int = 0
    """Tries that a provider's failure ended before this one."""
    reruns: int = 0
    """Times that it was started again because a case beside it hung or crashed."""
    confirmation: bool = False
    """An extra attempt to settle a flip against a baseline. It stays out of every rate and average."""
    rescored: bool = False
    """The answer is from an earlier run, which paid for it."""
    output_type: str | None = None
    """`module:name` of a structured answer's class, so that a stored answer can be scored as the same object."""
    traceback: str | None = None
    is_extracted: bool = False
    """`actual_output` and the replies in `conversation` were taken out of a runnable's output, and are the answers."""
    answer_fields: tuple[Fields | None, ...] = ()
    """For each turn that ended in a state, the fields that its answer may be in. Empty if none did."""
    answer_path: str | None = None
    """Set when the answers were picked by the setting of this name."""
    steps_reported: bool = False
    """The agent gave the number of its steps itself, so it holds even where the trace is incomplete."""
    fixture: str | None = None
    """The name of the fixture that it had."""
    fixture_spend: Spend = NOTHING
    """What that fixture's own model calls took."""
    state: FinalState | None = None
    """Read it through `final_state` and `state_changes`."""
    is_timed: bool = True
    """False for an imported trace that has no times. Its `latency_ms` is 0, and means nothing."""
    is_blameless: bool = False
    """It has no answer because of a provider, a broken set-up, or a stop of the whole run.

    Or its answer passed, and a budget could not be verified.
    """
    failed_turn: FailedTurn | None = None
    """Where a conversation crashed, timed out or was stopped. `conversation` has that turn only if it got a reply."""
    cause: Cause | None = None
    """Why it did not pass, where a comparison must know. None for a pass, and in a run that Proctor 0.1 stored."""
    reads: tuple[Read, ...] = ()
    """The files and variables that no earlier result has told of. They belong to the run, not to this attempt."""

    def __post_init__(self) -> None:
        if not self.passed and self.status == "passed":
            self.status = "error" if self.error else "failed"

    @property
    def answer(self) -> Any:
        """What built-in scorers read: `actual_output`, or the reply in a message or a state, less any thinking."""
        if type(self.actual_output) is str:
            return without_thinking(self.actual_output)
        names = self.answer_fields[-1] if self.answer_fields else None
        return without_thinking(answer_in(self.actual_output, names, self.is_extracted))

    @property
    def answers_by_turn(self) -> tuple[tuple[Any, Any], ...]:
        """`conversation`, with each reply read as `answer` is."""
        if not self.conversation:
            return ()
        return tuple(
            (message, without_thinking(answer_in(output, names, self.is_extracted)))
            for (message, output), names in zip_longest(self.conversation, self.answer_fields)
        )

    @property
    def has_failed(self) -> bool:
        """An answer that was only collected has neither passed nor failed."""
        return not self.passed and self.status != "collected"

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.trace.tool_calls

    @property
    def final_state(self) -> Any:
        """The fixture's state when the agent had finished, or else the graph's, as a new copy in plain data."""
        if self.state is None:
            return None
        if self.state.source != "trace":
            return self.state.final()
        packed = self.trace.outputs[-1] if self.trace.outputs else None
        return plain(self.actual_output) if packed is None else self.trace.value(packed)

    @property
    def state_changes(self) -> tuple[StateChange, ...]:
        """What the agent changed in the fixture's state."""
        return self.state.changes if self.state else ()

    def to_dict(self) -> dict[str, Any]:
        """As in the JSON report: plain data, with secrets masked."""
        return json.decode(to_json(result_data(self)), type=dict[str, Any])

    def storable(self) -> "CaseResult":
        """This result as plain data, with each payload of its trace cut to MAX_PAYLOAD characters."""
        if type(self.actual_output) is str and self.trace is NO_TRACE and not (self.conversation or self.state):
            return self
        turn = self.failed_turn
        return replace(
            self,
            actual_output=plain(self.actual_output),
            conversation=tuple((plain(said), plain(answer)) for said, answer in self.conversation),
            failed_turn=turn and FailedTurn(turn.number, plain(turn.input)),
            trace=self.trace.cut(),
            state=self.state and self.state.masked(),
        )

    def add_waste(self, wasted: Spend) -> None:
        """Count what tries that were thrown away spent."""
        self.spend += wasted
        self.retry_spend += wasted
        # What was lost with a killed process is missing from the run's totals, but this attempt's own figures stand.
        if self.tokens_used is not None:
            self.tokens_used = None if wasted.uncounted_calls > self.reruns else self.tokens_used + wasted.tokens
        if self.cost_usd is not None:
            self.cost_usd = None if wasted.unpriced_calls > self.reruns else self.cost_usd + wasted.cost_usd

    @property
    def known_spend(self) -> Spend:
        """What to carry over if this try is thrown away. An untraced agent's spend is no more unknown for that."""
        return NOTHING if self.spend == UNSEEN and not self.trace.spans else self.spend

    @property
    def paid_usd(self) -> float:
        """The known part of what this attempt cost the run: agent, judge and simulated user, less what was replayed."""
        if self.rescored:
            return self.judge_spend.paid_usd
        return self.judge_spend.paid_usd + self.spend.paid_usd + self.user_spend.paid_usd + self.fixture_spend.paid_usd

    @property
    def replayed(self) -> bool:
        """Whether a recording answered any call, in which case the latency is not the agent's."""
        return self.spend.replayed_calls > 0

    @property
    def why_no_latency(self) -> str | None:
        """What a report says in place of times that are not the agent's."""
        return "replayed" if self.replayed else None if self.is_timed else "not recorded"

    @property
    def reasons(self) -> list[str]:
        """Why it did not pass."""
        failures = [f"{name}: {score.reason}" for name, score in self.scores.items() if score.passed is False]
        if not self.error or self.error in failures:
            return failures
        return [f"turn {self.failed_turn.number}: {self.error}" if self.failed_turn else self.error, *failures]


# By this pandas knows to give each field a column, in `DataFrame(report.case_results)`.
CaseResult.__dataclass_fields__ = make_dataclass(  # type: ignore[attr-defined]
    "Fields", CaseResult.__struct_fields__, init=False, repr=False, eq=False
).__dataclass_fields__


def result_data(result: CaseResult) -> dict[str, Any]:
    """Only the fields that hold users' values go through `plain`, which is slow beside the encoder."""
    data = asdict(result)
    del data["reads"]
    data |= {
        name: asdict(data[name]) for name in ("spend", "judge_spend", "user_spend", "retry_spend", "fixture_spend")
    }
    if result.status == "collected":
        data["passed"] = data["correctness_score"] = None
    data["state"] = result.state and result.state.source
    return data | {
        "actual_output": plain(result.actual_output),
        "conversation": [plain(turn) for turn in result.conversation],
        "failed_turn": plain(result.failed_turn),
        "scores": {name: asdict(score) for name, score in result.scores.items()},
        "trace": asdict(result.trace) | {"spans": [_span(span) for span in result.trace.spans]},
        "tool_calls": [_tool_call(call) for call in result.tool_calls],
        "final_state": _final_state(result),
        "state_changes": result.state_changes,
        "reasons": result.reasons,
        "replayed": result.replayed,
    }


def _final_state(result: CaseResult) -> object:
    """A large one would be repeated for each attempt, and a graph's that no scorer read is in the trace."""
    state = result.state
    if state is None or state.source == "trace":
        return None
    if sum(map(len, state.parts)) > _MAX_STATE:
        return "[too large for this report: read it with proctor.load_run]"
    return result.final_state


def _span(span: Span) -> dict[str, Any]:
    return {"kind": span.__struct_config__.tag, **plain(span)}


def _tool_call(call: ToolCall) -> dict[str, object]:
    marks = {name: True for name in ("mocked", "replayed", "is_rejected", "is_unobserved") if getattr(call, name)}
    return {"name": call.name, "args": plain(call.args), "status": call.status, **marks}


def group_by_case(results: Iterable[CaseResult]) -> Iterator[list[CaseResult]]:
    """The attempts at each case. They stand together in any run's results."""
    return (list(attempts) for _, attempts in groupby(results, attrgetter("case_id")))
