"""How numbers and users' text are written, the same in every format."""

import math
import re

from msgspec.structs import replace

from .._util.values import shorten
from ..model.result import Spend

# What a terminal obeys, what reorders the text around it, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str, limit: int = 2000) -> str:
    """Scrubbed and cut to size, with every control character but the line feed spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], shorten(text, limit))


def one_line(text: str, limit: int = 300) -> str:
    return visible(text, limit).replace("\n", "\\n")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(rate: float) -> str:
    """Never rounded to 100% or 0%, which would hide the one case that differs."""
    if 0 < rate < 1:
        rate = min(max(rate, 0.001), 0.999)
    return f"{rate * 100:.1f}".removesuffix(".0") + "%"


def points(change: float) -> str:
    """A change of a rate."""
    return f"{'+' if change > 0 else '-'}{percent(abs(change))[:-1]} pts"


def score(value: float) -> str:
    """Never rounded up to a perfect score."""
    return f"{value if value >= 1 else min(value, 0.99):.2f}"


def dollars(amount: float) -> str:
    """Cents, or three significant digits of a smaller amount."""
    if amount < 1e-12:
        return "$0"
    if amount >= 1:
        return f"${amount:,.2f}"
    digits = f"{amount:.{2 - math.floor(math.log10(amount))}f}".rstrip("0")
    return f"${digits:0<4}"


def duration(ms: float) -> str:
    if ms >= 999.5:
        return f"{ms / 1000:,.2f} s"
    if ms >= 10:
        return f"{ms:.0f} ms"
    return f"{ms:.2g} ms" if ms >= 0.01 else "0 ms"


def tokens(spend: Spend) -> str:
    if spend.uncounted_calls:
        return f"at least {spend.tokens:,}" if spend.tokens else "unknown"
    return f"{spend.tokens:,}"


def cost(spend: Spend) -> str:
    if spend.unpriced_calls and spend.cost_usd < 1e-12:
        return "unknown"
    floor = "at least " if spend.unpriced_calls else ""
    label = " (estimate)" if spend.estimated_calls else ""
    return f"{floor}{dollars(spend.cost_usd)}{label}"


def mean_spend(total: Spend, attempts: int) -> Spend:
    """What is unknown in the total stays unknown in the mean."""
    return replace(total, tokens=round(total.tokens / attempts), cost_usd=total.cost_usd / attempts)
