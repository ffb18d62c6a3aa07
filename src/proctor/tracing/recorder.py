"""Collects one attempt's spans from any source, and stops the agent when a budget runs out."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

from msgspec.structs import replace

from .._util.failures import Failure
from ..model.budgets import overspent
from ..model.case import TestCase
from ..model.result import NO_TRACE, AgentOutput, Cause, Status
from ..model.trace import AnySpan, ModelCall, Runnable, ToolCall, Trace
from .meter import Meter
from .pricing.prices import Prices
from .replay.playback import Playback
from .spans.pending_tools import settle
from .spans.prompts import share_prompts
from .spans.validation import validate
from .unseen.outside import Outside

T = TypeVar("T")
current: ContextVar["Recorder | None"] = ContextVar("proctor_recorder", default=None)


class Stop(BaseException):
    """Halts an agent. Not an Exception, which retries, fallbacks and tools' error handling would swallow."""


class Stopped(NamedTuple):
    """Why an attempt was cut short. It decides the status, whatever the agent made of the exception."""

    status: Status
    reason: str
    cause: Cause


class Owner(Protocol):
    """The attempt that a recorder belongs to."""

    def on_tool(self) -> None:
        """A tool was asked for, and may be about to have its effects."""


class Guard(Protocol):
    """Decides whether a tool may run. Each check raises Stop if the attempt must not go on."""

    replaced: set[str]
    """The tools that are mocked or replayed."""

    def forbids(self, name: str) -> bool: ...

    def may_stop(self, name: str) -> bool: ...

    def check_requests(self, calls: Sequence[ToolCall]) -> None: ...

    def check_start(self, span: AnySpan) -> None: ...

    def see_tool(self, name: str) -> None: ...


class Recorder(Meter):
    """A source reports a call with `start` and `finish`, or with `record` if it only hears of it afterwards.

    Between the two it fills in the span's own fields. Ids, times, steps, prices and budgets are the recorder's job.
    Every method is safe from any thread. A source holds `lock` for a change that takes several calls.
    """

    # Class-level defaults keep a recorder that sees nothing almost free.
    _is_guarded = True
    _why_tools_hidden: str | None = None
    _closers: tuple[Callable[[], None], ...] = ()
    _placeholders: tuple[ModelCall, ...] = ()

    turn = 0
    next_id = 0
    is_closed = False
    stopped: Stopped | None = None
    paused_at: str | None = None
    """What the agent is waiting for, if it ended on an interrupt."""
    model_failure: BaseException | None = None
    """A model's error that middleware passed off as an answer."""
    sees_requests = True
    """False for a served agent, whose responses list its calls."""
    shows_tool_runs = False
    """Some source would have seen a tool run, however the model had asked for it."""
    has_reported_spend = False
    has_answered = False
    has_left_work = False
    """A thread or task that the agent started was still running at its answer."""
    has_fixture = False
    runnables: list[Runnable] | None = None
    """Set to a list, before the first call, to have every LangChain run kept there."""
    has_chains = False
    """LangChain has reported a run that is no span."""
    outside: Outside | None = None
    reads: object = None
    """Set by the engine, for code whose files and environment variables it notes."""
    question: object = None
    """What the user has said in this turn."""
    own_accounts: tuple[tuple[int, AgentOutput], ...] = ()
    """Each AgentOutput that the agent has returned, after the number of its turn."""
    known_tools: tuple[str, ...] = ()
    guard: Guard | None = None
    """Set if the case forbids, mocks or replays a tool."""
    provider_failure: Failure | None = None
    """How the latest request to a model failed, if it did."""
    enclosing_finders: tuple[Callable[[], AnySpan | None], ...] = ()
    """From each source that can tell which of its spans the calling code runs in."""

    def __init__(
        self,
        prices: Prices,
        budgets: TestCase | None = None,
        playback: Playback | None = None,
        owner: Owner | None = None,
    ) -> None:
        Meter.__init__(self, prices, budgets)
        self.owner = owner
        self.playback = playback
        self._spans: dict[int, AnySpan] = {}
        """Spans compare by value, so they go by `id(span)`."""
        self._sources: dict[object, Any] = {}

    # Spans

    def add(self, span: AnySpan) -> None:
        """Give a span its place in the trace without counting it, as for a tool call that was only asked for."""
        with self.lock:
            if id(span) not in self._spans:
                validate(span)
                span.id = self.next_id
                span.turn = self.turn
                span.start_ms = span.end_ms = self.elapsed_ms()
                self.next_id += 1
                self._spans[id(span)] = span
                if isinstance(span, ToolCall) and self.owner:
                    self.owner.on_tool()

    def start(self, span: AnySpan, *, instead_of: ModelCall | None = None) -> None:
        """Begin a span, or raise Stop if it is a step for which the budgets leave no room.

        `instead_of` is a started call that turns out to be a wrapper round this one, so that it is no further step.
        """
        with self.lock:
            if self.stopped:
                raise Stop(self.stopped.reason)
            if self.guard and self._is_guarded:
                self.guard.check_start(span)
            if instead_of is not None:
                self._steps.discard(id(instead_of))
            is_restart = id(span) in self._steps
            if not is_restart:
                self._check_room_for(span)
            if id(span) not in self._spans:
                self.add(span)
            elif not is_restart:
                span.start_ms = self.elapsed_ms()
            self._count(span)
            span.end_ms = None

    def admit(self, calls: Sequence[ToolCall]) -> None:
        """Count requests whose runs may never be seen, or raise Stop if the budgets leave no room for them all."""
        with self.lock:
            if self.stopped:
                raise Stop(self.stopped.reason)
            self._check_room_for(calls[0], len(calls))
            for call in calls:
                self._count(call)

    def check_requests(self, calls: Sequence[ToolCall]) -> None:
        """Raise Stop if one of a reply's tool calls must not run. They have been added, and the agent is waiting."""
        with self.lock:
            if self.guard and self._is_guarded and calls and not self.stopped:
                self.guard.check_requests(calls)

    @contextlib.contextmanager
    def unguarded(self) -> Iterator[None]:
        """For a source that tells of tools which run elsewhere, and cannot be stopped from here."""
        with self.lock:
            self._is_guarded = False
            try:
                yield
            finally:
                self._is_guarded = True

    def spans_since(self, first_id: int) -> list[AnySpan]:
        """The latest comes first."""
        with self.lock:
            return list(takewhile(lambda span: span.id >= first_id, reversed(self._spans.values())))

    def has_calls_inside(self, call: ToolCall) -> bool:
        return any(span.parent == call.id for span in self.spans_since(call.id + 1))

    def add_request(self, call: ToolCall, model: ModelCall) -> None:
        """Add a tool call from a model's reply. One that has still to run is not counted yet."""
        call.requested_by = model.id
        call.parent, call.depth, call.agent = model.parent, model.depth, model.agent
        if call.status == "not_run":
            self.add(call)
        else:
            self.record(call)

    def find_enclosing(self) -> AnySpan | None:
        if not self.enclosing_finders:
            return None
        found = (span for find in self.enclosing_finders if (span := find()))
        return max(found, key=attrgetter("id"), default=None)

    def place(self, span: AnySpan) -> None:
        """Put a span inside the one that the calling code runs in."""
        if parent := self.find_enclosing():
            span.parent, span.depth, span.agent = parent.id, depth_inside(parent), parent.agent

    def finish(self, span: AnySpan) -> None:
        """End a span. It counts as a step if it had not yet, and a model call is priced and charged."""
        with self.lock:
            span.end_ms = self.elapsed_ms()
            self._count(span)
            validate(span)
            if isinstance(span, ModelCall):
                self._charge(span)

    def record(self, span: AnySpan) -> None:
        """Add a call that has already happened, and so cannot be refused."""
        with self.lock:
            self.add(span)
            self.finish(span)
            span.end_ms = span.start_ms
            if isinstance(span, ToolCall) and span.provider_side and (call := self._asker_of(span)):
                self._charge_fee(call, span)

    def discard(self, span: AnySpan) -> None:
        """Take back a span that turned out to stand for no work of its own."""
        with self.lock:
            self._spans.pop(id(span), None)
            self._uncount(span)
            self._placeholders = tuple(each for each in self._placeholders if each is not span)

    @property
    def spans(self) -> list[AnySpan]:
        with self.lock:
            return list(self._spans.values())

    def source(self, create: Callable[["Recorder"], T]) -> T:
        """A source's own state for this attempt, which is made on first use."""
        if create not in self._sources:
            with self.lock:
                if create not in self._sources:
                    self._sources[create] = create(self)
        source: T = self._sources[create]
        return source

    # What the trace does not show

    def mark_tools_hidden(self, note: str) -> None:
        """There is a sign of tool calls that the trace does not hold."""
        self._why_tools_hidden = self._why_tools_hidden or note
        self.note(note)

    def add_placeholder(self, name: str) -> ModelCall:
        """Stand in for work that is not yet described. Until it is discarded, the spend and the tools are unknown."""
        placeholder = ModelCall(name=name, source="reported")
        with self.lock:
            self.record(placeholder)
            self._placeholders += (placeholder,)
        if self.owner:
            self.owner.on_tool()
        return placeholder

    # The state of the attempt

    @property
    def may_stop_tools(self) -> bool:
        return self.guard is not None or self._budgets is not None

    @functools.cached_property
    def named_tools(self) -> set[str]:
        """Those that the case expects or forbids."""
        names: set[str] = set()
        for part in (self._case, *self._case.turns) if self._case else ():
            names.update(part.forbidden_tools, (call.name for call in part.tools or ()))
        return names

    def case_names_tool(self, name: str) -> bool:
        return name in self.named_tools

    def begin_turn(self, number: int) -> None:
        self.turn = number

    def cancel(self, status: Status, reason: str, cause: Cause = "other") -> None:
        """Let the agent start nothing more. The first reason that is given stands."""
        self.stopped = self.stopped or Stopped(status, reason, cause)

    def stop(self, status: Status, reason: str, cause: Cause = "other") -> NoReturn:
        """Cancel, from the agent's own thread."""
        self.cancel(status, reason, cause)
        raise Stop(reason)

    def check_budgets(self) -> None:
        """Raise Stop if calls that could not be refused have already broken a budget."""
        if self._budgets and (reason := overspent(self._budgets, self._used())):
            self.stop("over_budget", f"Stopped: {reason}")

    # The end

    def on_close(self, closer: Callable[[], None]) -> None:
        """A source's last chance to report. The latest to be added is called first."""
        self._closers = (closer, *self._closers)

    def close(self) -> Trace:
        """The trace so far, as a copy that threads which outlive the attempt cannot change."""
        if self._closers:
            with self.lock:
                closers, self._closers = self._closers, ()
                for closer in closers:
                    closer()
        self.is_closed = True
        if not (self._spans or self._notes):
            return NO_TRACE
        with self.lock:
            spans = tuple(map(replace, self._spans.values()))
            tools_hidden = bool(self._why_tools_hidden or self._placeholders)
            if self.stopped:
                self._block_pending_tools(spans)
        share_prompts(spans)
        return Trace(
            spans, self._notes, tools_hidden, why_tools_hidden=self._why_tools_hidden, known_tools=self.known_tools
        )

    def release(self) -> None:
        """Once the trace has been taken. The sources point back here, and so would keep every message in memory."""
        if self._sources and self.has_answered and not self.has_left_work:  # Otherwise code may still use them.
            self._sources = {}
            self.enclosing_finders = ()

    def _block_pending_tools(self, copies: tuple[AnySpan, ...]) -> None:
        """One that was admitted may have run unseen."""
        unadmitted = (span for key, span in zip(self._spans, copies, strict=True) if key not in self._steps)
        settle([span for span in unadmitted if isinstance(span, ToolCall) and span.status == "not_run"], copies)

    def _check_room_for(self, span: AnySpan, count: int = 1) -> None:
        if self._budgets and (reason := self._why_no_room(span, count)):
            self.stop("over_budget", f"Stopped before a {span.__struct_config__.tag} call: {reason}")

    def _asker_of(self, tool: ToolCall) -> ModelCall | None:
        calls = (span for span in reversed(self._spans.values()) if isinstance(span, ModelCall))
        return next((call for call in calls if call.id == tool.requested_by), None)


def depth_inside(span: AnySpan | None) -> int:
    return 0 if span is None else span.depth + isinstance(span, ToolCall)
