"""What an attempt has used: its steps, tokens, cost and time."""

import functools
import threading
from time import perf_counter

from ..model.budgets import NO_BUDGETS, Used, budgets_of, overspent
from ..model.case import TestCase
from ..model.trace import AnySpan, ModelCall, ToolCall
from .clock import Clock
from .pricing.prices import NO_PRICE, Prices, add_fee


class Meter(Clock):
    """The part of a recorder that counts. It is a base class, so that an attempt creates only one object."""

    _tool_calls = 0
    _tokens = 0
    _cost_usd = 0.0
    _notes: tuple[str, ...] = ()

    def __init__(self, prices: Prices, case: TestCase | None) -> None:
        Clock.__init__(self)
        self.lock = threading.RLock()
        self._prices = prices
        self._case = case
        self._steps: set[int] = set()
        """Spans compare by value, so this holds the `id` of each."""

    def note(self, text: str) -> None:
        """Tell the reader something that they need in order to trust the figures."""
        with self.lock:
            if text not in self._notes:
                self._notes += (text,)

    def count_replayed(self, call: ToolCall, recorded_ms: float) -> None:
        with self.lock:
            call.replayed = True
            call.recorded_ms += recorded_ms
            self._replayed_ms += recorded_ms

    def charge_late(self, call: ModelCall) -> None:
        """For a call that ended with unknown usage, and has it now."""
        with self.lock:
            self._replayed_ms -= call.recorded_ms
            self._charge(call)

    @functools.cached_property
    def _budgets(self) -> TestCase | None:
        """The case, if it has any."""
        return self._case if self._case and budgets_of(self._case) != NO_BUDGETS else None

    def _count(self, span: AnySpan) -> None:
        if id(span) not in self._steps and _is_step(span):
            self._steps.add(id(span))
            self._tool_calls += isinstance(span, ToolCall)

    def _uncount(self, span: AnySpan) -> None:
        if id(span) in self._steps:
            self._steps.remove(id(span))
            self._tool_calls -= isinstance(span, ToolCall)

    def _why_no_room(self, span: AnySpan, count: int) -> str | None:
        """The budget that would be broken by that many more calls of this kind, if any."""
        if not (self._budgets and _is_step(span)):
            return None
        is_tool = isinstance(span, ToolCall)
        used = self._used(more_steps=count, more_tool_calls=count * is_tool)
        return overspent(self._budgets, used, before="tool" if is_tool else "model")

    def _used(self, more_steps: int = 0, more_tool_calls: int = 0) -> Used:
        steps = len(self._steps) + more_steps
        tool_calls = self._tool_calls + more_tool_calls
        return Used(steps, tool_calls, self._tokens, self._cost_usd, self.elapsed_ms() + self._replayed_ms)

    def _charge(self, call: ModelCall) -> None:
        began = perf_counter()
        self._prices.price(call)
        took = perf_counter() - began
        if took > 0.001:  # The price table was loaded, which is not the agent's latency.
            self.exclude_time(took)
        self._replayed_ms += call.recorded_ms
        self._cost_usd += call.cost_usd or 0.0
        if call.usage is None:
            return
        self._tokens += call.usage.total
        if call.cost_usd is None:
            name = call.model or call.name or "a model with no name"
            self.note(f"{NO_PRICE} for {name}. Give its rates in `pricing`.")

    def _charge_fee(self, call: ModelCall, tool: ToolCall) -> None:
        """For a tool that the provider ran in that call."""
        had_all_fees = not call.lacks_fees
        self._cost_usd += add_fee(call, tool)
        if had_all_fees and call.lacks_fees:
            self.note(f"No fee is known for {tool.name}, which the provider ran, so the cost may be higher.")


def _is_step(span: AnySpan) -> bool:
    return isinstance(span, ToolCall) or (isinstance(span, ModelCall) and span.is_step)
