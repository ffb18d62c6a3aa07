"""Collects one attempt's spans, and stops the agent when a budget runs out."""

import threading
from contextvars import ContextVar
from copy import copy
from time import perf_counter
from typing import TYPE_CHECKING, Any, NoReturn

from ..model.budgets import Used, overspent
from ..model.case import TestCase
from ..model.result import NO_TRACE, Status
from ..model.trace import ModelCall, Node, Retrieval, ToolCall, Trace
from ..pricing import NO_PRICE, Prices

if TYPE_CHECKING:
    from .replay import Playback

AnySpan = ModelCall | ToolCall | Retrieval | Node
current: ContextVar["Recorder | None"] = ContextVar("proctor_recorder", default=None)


class Stop(BaseException):
    """Halts an agent. Not an Exception, which retries, fallbacks and tools' error handling would swallow."""


class Recorder:
    """Callbacks arrive on many threads; whoever changes a recorder holds its lock."""

    # Class-level defaults keep a recorder that sees nothing almost free.
    turn = 0
    steps = 0
    tool_calls = 0
    tokens = 0
    cost_usd = 0.0
    recorded_ms = 0.0
    closed = False
    tools_hidden = False
    notes: tuple[str, ...] = ()
    stopped: tuple[Status, str] | None = None
    """Why the attempt was cut short. It decides the status, whatever the agent made of the exception."""
    paused: str | None = None
    """What the agent is waiting for, if it ended on an interrupt."""
    model_failure: BaseException | None = None
    """A model's error that middleware passed off as an answer."""
    handler: Any = None
    _next_id = 0

    def __init__(self, prices: Prices, budgets: TestCase | None = None, playback: "Playback | None" = None) -> None:
        self.prices = prices
        self.budgets = budgets
        self.playback = playback
        self.spans: list[AnySpan] = []
        self.lock = threading.RLock()
        self.origin = perf_counter()

    def now_ms(self) -> float:
        return round((perf_counter() - self.origin) * 1000, 3)

    def add(self, span: AnySpan) -> None:
        span.id, span.turn = self._next_id, self.turn
        self._next_id += 1
        self.spans.append(span)

    def discard(self, span: AnySpan) -> None:
        self.spans = [other for other in self.spans if other is not span]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes += (text,)

    def charge(self, call: ModelCall) -> None:
        began = perf_counter()
        self.prices.price(call)
        if (took := perf_counter() - began) > 0.001:  # Loading the price table is not the agent's latency.
            self.origin += took
        self.recorded_ms += call.recorded_ms
        self.tokens += call.usage.total if call.usage else 0
        self.cost_usd += call.cost_usd or 0.0
        if call.usage and call.cost_usd is None:
            name = call.model or call.name
            self.note(f"{NO_PRICE} for {name or 'a model with no name'}. Give its rates in `pricing`.")

    def admit(self, *, tool: bool) -> None:
        """Count the step that is about to begin, or raise Stop if the budgets leave no room for it."""
        if self.stopped:
            raise Stop(self.stopped[1])
        if self.budgets:
            used = self._used(self.steps + 1, self.tool_calls + tool)
            if reason := overspent(self.budgets, used, before="tool" if tool else "model"):
                self.stop("over_budget", f"Stopped before a {'tool' if tool else 'model'} call: {reason}")
        self.count(tool=tool)

    def count(self, *, tool: bool) -> None:
        self.steps += 1
        self.tool_calls += tool

    def stop(self, status: Status, reason: str) -> NoReturn:
        self.stopped = self.stopped or (status, reason)
        raise Stop(reason)

    def check_spent(self) -> None:
        """Raise Stop if calls that could not be refused have already broken a budget."""
        if self.budgets and (reason := overspent(self.budgets, self._used(self.steps, self.tool_calls))):
            self.stop("over_budget", f"Stopped: {reason}")

    def _used(self, steps: int, tool_calls: int) -> Used:
        return Used(steps, tool_calls, self.tokens, self.cost_usd, self.now_ms() + self.recorded_ms)

    def close(self) -> Trace:
        """The trace so far, as a copy that threads which outlive the attempt cannot change."""
        self.closed = True
        if not (self.spans or self.notes or self.tools_hidden):
            return NO_TRACE
        with self.lock:
            spans = tuple(map(copy, self.spans))
        latest: dict[object, tuple[int, list[Any]]] = {}
        for span in spans:
            if isinstance(span, ToolCall) and span.status == "not_run" and self.stopped:
                span.status = "blocked"
            elif isinstance(span, ModelCall):
                speaker, prompt = (span.depth, span.agent, span.source), span.messages
                if speaker in latest:
                    _share_prefix(span, *latest[speaker])
                latest[speaker] = span.id, prompt
        return Trace(spans, self.notes, self.tools_hidden)


def _share_prefix(call: ModelCall, earlier_id: int, earlier: list[Any]) -> None:
    """Each prompt repeats the one before it, so a trace that kept them whole would grow quadratically."""
    shared = min(len(earlier), len(call.messages))
    if earlier[:shared] != call.messages[:shared]:
        shared = next(index for index in range(shared) if earlier[index] != call.messages[index])
    if shared:
        call.extends, call.messages = (earlier_id, shared), call.messages[shared:]
