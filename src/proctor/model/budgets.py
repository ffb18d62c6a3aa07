"""A case's budgets, held against what an attempt used. Using exactly a budget passes."""

from typing import Literal, NamedTuple

from .case import TestCase


class Used(NamedTuple):
    """None where it is unknown."""

    steps: int | None
    tool_calls: int | None
    tokens: int | None
    cost_usd: float | None
    latency_ms: float | None


NO_BUDGETS = (None,) * len(Used._fields)
_UNITS = ("steps", "tool calls", "tokens", "USD", "ms")
_REMEDIES = (
    "the agent showed no steps. Return AgentOutput(result, steps=...), or call proctor.record_model_call",
    "the agent hides its tool calls",
    "some tokens are unknown. Turn on usage reporting (stream_usage=True), or return AgentOutput(result, tokens=...)",
    "some of the cost is unknown. Every call needs its tokens, and a known model or rates in `pricing`, "
    "and a tool that the provider runs needs a known fee",
    "the latency is unknown",
)


def budgets_of(case: TestCase) -> tuple[float | None, ...]:
    return case.max_steps, case.max_tool_calls, case.max_tokens, case.max_cost_usd, case.max_latency_ms


def overspent(case: TestCase, used: Used, *, before: Literal["model", "tool"] | None = None) -> str | None:
    """The first budget that is broken. `before` a call, `used` counts it, and a model call needs tokens left."""
    for name, unit, amount, limit in zip(Used._fields, _UNITS, used, budgets_of(case), strict=True):
        if limit is None or amount is None:
            continue
        amount = round(amount, 12)  # A sum of prices must not fail on the last bit of a float.
        if amount > limit or (before == "model" and amount == limit and name in ("tokens", "cost_usd")):
            verb = "it would make" if before and name in ("steps", "tool_calls") else "it used"
            return f"{verb} {amount:,.10g} {unit}, and max_{name} is {limit:,.10g}."
    return None


def unverifiable(
    case: TestCase, used: Used, why_tools_hidden: str | None, *, has_unseen_calls: bool = False
) -> str | None:
    for name, remedy, amount, limit in zip(Used._fields, _REMEDIES, used, budgets_of(case), strict=True):
        if limit is not None and amount is None:
            if why_tools_hidden and (name in ("steps", "tool_calls") or (has_unseen_calls and name != "latency_ms")):
                return f"max_{name} cannot be verified. {why_tools_hidden}"
            return f"max_{name} cannot be verified: {remedy}."
    return None
