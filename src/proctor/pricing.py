"""What one model call costs."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from .model.errors import ProctorError
from .model.trace import ModelCall, Usage

NO_PRICE = "No price is known"
_Rate = Annotated[float, Meta(ge=0, le=1e6)]


class Rates(Struct, forbid_unknown_fields=True, frozen=True):
    """USD per 1,000 tokens. Cached input costs the same as other input unless it has a rate."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None

    def cost(self, usage: Usage) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        return (
            max(0, usage.input_tokens - usage.cache_read - usage.cache_write) * self.input
            + usage.cache_read * read
            + usage.cache_write * write
            + usage.output_tokens * self.output
            + usage.other_tokens * (self.input + self.output) / 2
        ) / 1000


ESTIMATE = Rates(input=0.01, output=0.03)


class Prices:
    """The user's rates, for every call or by model name, and otherwise the genai-prices table."""

    def __init__(self, pricing: Mapping[str, Any] | None = None) -> None:
        self._for_all: Rates | None = None
        self._by_model: dict[str | None, Rates] = {}
        if pricing and any(isinstance(value, Mapping) for value in pricing.values()):
            self._by_model = {name: _rates(rates, f"pricing for {name}") for name, rates in pricing.items()}
        elif pricing:
            self._for_all = _rates(pricing, "pricing")

    def price(self, call: ModelCall) -> None:
        """Set the call's `cost_usd` and `priced_as`."""
        call.cost_usd, call.priced_as = self._quote(call)

    def _quote(self, call: ModelCall) -> tuple[float | None, str | None]:
        usage = call.usage
        if usage is None:
            return None, None
        if usage.total == 0:
            return 0.0, None
        name = call.model or call.name
        rates = self._for_all or self._by_model.get(call.model) or self._by_model.get(call.name)
        if rates:
            return rates.cost(usage), "estimate" if usage.other_tokens else "pricing"
        if not name:
            return (ESTIMATE.cost(usage), "estimate") if call.source == "reported" else (None, None)
        cost, entry = _from_table(usage, name, call.provider, call.tier)
        return cost, "estimate" if entry and usage.other_tokens else entry


def _rates(rates: Any, what: str) -> Rates:
    try:
        return msgspec.convert(rates, Rates, strict=False)
    except msgspec.ValidationError as error:
        example = '{"input": 0.0025, "output": 0.01}'
        raise ProctorError(f"{what} is USD per 1,000 tokens, such as {example}, not {rates!r} ({error}).") from None


@functools.lru_cache(maxsize=4096)
def _from_table(usage: Usage, name: str, provider: str | None, tier: str | None) -> tuple[float | None, str | None]:
    import genai_prices

    half = usage.other_tokens // 2
    counts = {
        "input_tokens": usage.input_tokens + half,
        "output_tokens": usage.output_tokens + usage.other_tokens - half,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
        "cache_write_1h_tokens": usage.cache_write_1h,
        "output_reasoning_tokens": usage.reasoning,
    }
    try:
        price = genai_prices.calc_price(
            genai_prices.Usage(**{key: count for key, count in counts.items() if count}),
            name,
            provider_id=provider,
            price_context={"service_tier": tier} if tier else None,
        )
    except (LookupError, ValueError):  # An unknown model, or counts that contradict each other.
        return None, None
    return float(price.total_price), f"{price.provider.id}/{price.model.id}"
