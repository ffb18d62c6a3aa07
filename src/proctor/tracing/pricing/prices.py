"""What one model call costs."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..._util.errors import ProctorError
from ...model.trace import ModelCall, ToolCall, Usage
from .sellers import listings

NO_PRICE = "No price is known"
_FEE_UNITS = {"web_search": "web_searches", "file_search": "storage_searches"}
"""What the table counts, by the provider's tool. It has no count that fits the others, such as a code interpreter."""
_FREE_TOOLS = ("web_fetch", "url_context", "tool_search", "remote_mcp")
_Rate = Annotated[float, Meta(ge=0, le=1e6)]


class Cost(Struct, frozen=True):
    """In USD."""

    total: float
    output: float


class Rates(Struct, forbid_unknown_fields=True, frozen=True):
    """USD per 1,000 tokens. Cached input costs the same as other input unless it has a rate."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None

    def cost(self, usage: Usage) -> Cost:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        uncached = max(0, usage.input_tokens - usage.cache_read - usage.cache_write)
        sent = uncached * self.input + usage.cache_read * read + usage.cache_write * write
        received = usage.output_tokens * self.output
        unsplit = usage.other_tokens * (self.input + self.output) / 2
        # Rounded, or $0.0025 might come out as 0.0024999999999999996.
        return Cost(round((sent + received + unsplit) / 1000, 15), round(received / 1000, 15))


ESTIMATE = Rates(input=0.01, output=0.03)


class Prices:
    """The user's rates, for every call or by model name, then the provider's bill, then the genai-prices table."""

    def __init__(self, pricing: Mapping[str, Any] | None = None) -> None:
        self._for_all: Rates | None = None
        self._by_model: dict[str | None, Rates] = {}
        if pricing and any(isinstance(value, Mapping) for value in pricing.values()):
            self._by_model = {name: _rates(rates, f"pricing for {name}") for name, rates in pricing.items()}
        elif pricing:
            self._for_all = _rates(pricing, "pricing")

    def load(self) -> None:
        if not self._for_all:
            _look_up("gpt-4o", None, None, None)

    def price(self, call: ModelCall) -> None:
        """Set the call's `cost_usd`, `output_cost_usd` and `priced_as`, without any fees."""
        cost, call.priced_as = self._quote(call)
        call.cost_usd = call.output_cost_usd = None
        if cost is not None:
            call.cost_usd = cost.total
            if call.priced_as not in (None, "estimate", "provider"):  # These are not split into input and output.
                call.output_cost_usd = cost.output
            # Such a model searches at every call, and its reply does not show that as a tool.
            if cost.total and call.priced_as != "provider" and "-search-" in (call.model or call.name):
                call.lacks_fees = True

    def _quote(self, call: ModelCall) -> tuple[Cost | None, str | None]:
        usage = call.usage
        rates = self._for_all or self._by_model.get(call.model) or self._by_model.get(call.name)
        if call.billed_usd is not None and not call.cached and not (rates and usage):
            return Cost(call.billed_usd, 0.0), "provider"
        if usage is None:
            return None, None
        if usage.total == 0:
            return Cost(0.0, 0.0), None
        if rates:
            return rates.cost(usage), "estimate" if usage.other_tokens else "pricing"
        name = call.model or call.name
        if not name:
            return (ESTIMATE.cost(usage), "estimate") if call.source == "reported" else (None, None)
        entry = _look_up(name, call.provider, call.host, call.tier)
        if entry is None:
            return None, None
        cost = entry.cost(usage)
        if cost is None:
            return None, None
        return cost, "estimate" if usage.other_tokens else entry.label


def add_fee(call: ModelCall, tool: ToolCall) -> float:
    """Add to a priced call the fee for a tool that the provider ran in it, and return what was added."""
    is_free = tool.name.startswith(_FREE_TOOLS) or (tool.call_id or "").startswith("mcp")
    if is_free or call.cached or call.priced_as == "provider":
        return 0.0
    entry = _look_up(call.model or call.name, call.provider, call.host, call.tier)
    fee = entry.fee(tool) if entry else None
    if fee is None or call.cost_usd is None:
        call.lacks_fees = True
        return 0.0
    call.cost_usd = round(call.cost_usd + fee, 15)
    return fee


def _rates(rates: Any, what: str) -> Rates:
    try:
        return msgspec.convert(rates, Rates, strict=False)
    except msgspec.ValidationError as error:
        example = '{"input": 0.0025, "output": 0.01}'
        raise ProctorError(f"{what} is USD per 1,000 tokens, such as {example}, not {rates!r} ({error}).") from None


class _Entry:
    """A model in the genai-prices table. Raises LookupError if there is none."""

    def __init__(self, name: str, provider: str | None, tier: str | None) -> None:
        import genai_prices

        context = {"service_tier": tier} if tier else None
        self._usage = genai_prices.Usage
        self._calculate = functools.partial(
            genai_prices.calc_price, model_ref=name, provider_id=provider, price_context=context
        )
        found = self._calculate(self._usage(input_tokens=0, output_tokens=0))
        self.label = f"{found.provider.id}/{found.model.id}"
        self._flat: Rates | None = None
        self._flat_below = math.inf
        if not isinstance(found.model.prices, list):  # A list changes with the date or the hour.
            self._find_flat_rates({key: price for key, price in vars(found.model_price).items() if price is not None})

    def _find_flat_rates(self, prices: dict[str, Any]) -> None:
        """The library's arithmetic would double the time that we add to a case. Most calls need little of it."""
        has_other_charges = any("reason" in key or "req" in key for key in prices)  # For reasoning, or per request.
        if has_other_charges or not {"input_mtok", "output_mtok"} <= prices.keys():
            return
        starts = [tier.start for price in prices.values() for tier in getattr(price, "tiers", ())]
        self._flat_below = min(starts, default=math.inf)
        per_thousand = {key: float(getattr(price, "base", price)) / 1000 for key, price in prices.items()}
        self._flat = Rates(per_thousand["input_mtok"], per_thousand["output_mtok"], per_thousand.get("cache_read_mtok"))

    def fee(self, tool: ToolCall) -> float | None:
        """None if the table has none, or if the call may not have been charged: it failed, or only opened a page."""
        if tool.name not in _FEE_UNITS or tool.status != "ok" or tool.args.get("type", "search") != "search":
            return None
        return float(self._calculate(self._usage(**{_FEE_UNITS[tool.name]: 1})).total_price) or None

    def cost(self, usage: Usage) -> Cost | None:
        is_ordinary = usage.cache_read <= usage.input_tokens and not (usage.cache_write or usage.other_tokens)
        if self._flat and is_ordinary and usage.input_tokens < self._flat_below:
            return self._flat.cost(usage)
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
            price = self._calculate(self._usage(**{key: n for key, n in counts.items() if n}))
        except ValueError:  # The counts contradict each other.
            return None
        return Cost(float(price.total_price), float(price.output_price))


@functools.lru_cache(maxsize=1024)
def _look_up(name: str, provider: str | None, host: str | None, tier: str | None) -> _Entry | None:
    for listing in listings(name, provider, host):
        with contextlib.suppress(LookupError, ValueError):
            entry = _Entry(listing.name, listing.seller, tier)
            # That a model's maker serves it for nothing does not mean that a gateway does.
            return None if listing.is_guess and entry.cost(Usage(1000, 1000)) == Cost(0, 0) else entry
    return None
