"""Reads token counts in OpenAI's form, with the names that compatible servers add."""

import math
from collections.abc import Mapping

from ....model.trace import Usage

_TICKS_PER_USD = 1e10


def count(counts: object, *names: str) -> int:
    """The largest of the counts with these names. What is missing or is no count is 0."""
    largest = 0
    if isinstance(counts, dict):
        for name in names:
            if name in counts and (amount := _amount(counts[name])) and amount > largest:
                largest = int(amount)
    return largest


def settled(usage: Usage, total: int = 0) -> Usage | None:
    """With parts that agree with the total. No request costs no tokens, so zeros mean that nobody counted."""
    usage = usage.reconciled(total)
    return usage if usage.total else None


def read_openai_usage(usage: object) -> Usage | None:
    """From the `usage` of Chat Completions or Responses. None unless it counts both sides, or gives a total."""
    if not isinstance(usage, dict):
        return read_openai_usage(dict(usage)) if isinstance(usage, Mapping) else None
    sent, received = "prompt_tokens", "completion_tokens"
    if usage.get(sent) is None:
        sent, received = "input_tokens", "output_tokens"
    total = count(usage, "total_tokens")
    if not total and (_amount(usage.get(sent)) is None or _amount(usage.get(received)) is None):
        return None
    input_tokens, details = count(usage, sent), usage.get(f"{sent}_details")
    cache_read = count(details, "cached_tokens") or count(
        usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens", "num_cached_tokens"
    )
    cache_write = count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens")
    if cache_read == cache_write and cache_write <= input_tokens < cache_read + cache_write:
        cache_read = 0  # For Gemini, OpenRouter counts what it has just written as read too.
    reasoning = count(usage.get(f"{received}_details"), "reasoning_tokens") or count(usage, "reasoning_tokens")
    parts = Usage(input_tokens, count(usage, received), cache_read, cache_write, reasoning=reasoning)
    return settled(parts, total)


def read_billed_usd(usage: object) -> float | None:
    """What OpenRouter, Perplexity or xAI says that it charged."""
    if not isinstance(usage, dict):
        return None
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_USD
    cost = usage.get("cost")
    if isinstance(cost, dict):
        return _amount(cost.get("total_cost"))
    cost = _amount(cost)
    if cost is None or not usage.get("is_byok"):
        return cost
    # With the user's own key, `cost` is only OpenRouter's fee.
    upstream = _amount((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    return None if upstream is None else cost + upstream


def _amount(value: object) -> float | None:
    if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < math.inf:
        return value
    return None
