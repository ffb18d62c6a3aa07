"""Works out whose price a model call is charged at, and what that seller calls the model."""

import re
from collections.abc import Iterator
from typing import NamedTuple

SELF_HOSTED = "self-hosted"
"""The provider of a call that nobody bills."""
_OWN_SERVERS = re.compile(rb'"system_fingerprint": ?"(b\d+-[0-9a-f]{7,}|fp_ollama)"')
"""llama.cpp gives its build there."""
_PROTOCOLS = (None, "openai", "anthropic", "litellm")
"""Providers whose clients are used for any vendor's models."""
_EMBEDDERS = ("openai", "google", "mistral", "cohere", "voyageai")
_OLLAMA_HOST = r".*:11434|(.*\.)?ollama(\.com)?(:\d+)?"
# Such as gpt-oss:20b. Elsewhere a colon comes after `ft`, in a Bedrock version, or before an OpenRouter variant.
_OLLAMA_NAME = r"ollama(_chat)?/.*|[^:]+:(latest|cloud|[\dx.]+[bm]\b.*)"
_BEDROCK_NAME = r"(?:arn:aws[^/]*/)?((?:[a-z][a-z\d-]*\.)+[a-z].*)"


class Listing(NamedTuple):
    name: str
    seller: str | None
    """None if the name must tell."""
    is_guess: bool = True


def listings(name: str, provider: str | None, host: str | None) -> Iterator[Listing]:
    """What to try in the price table, best first.

    A known seller's price is never replaced by another's, since they differ many times over for one open model.
    """
    name = name.lower().removeprefix("models/")
    seller = _seller_at(host) if host else None
    if provider in ("ollama", SELF_HOSTED) or re.fullmatch(_OLLAMA_HOST, host or ""):
        return
    if seller is None and re.fullmatch(_OLLAMA_NAME, name):
        return
    if (on_bedrock := re.fullmatch(_BEDROCK_NAME, name)) and seller in (None, "aws"):
        yield Listing(on_bedrock[1], "aws")
    if seller or provider not in _PROTOCOLS:
        yield Listing(name, seller or provider, is_guess=False)
        return
    if provider:
        yield Listing(name, provider, is_guess=False)
    prefix, _, rest = name.partition("/")
    if rest:  # As gateways name models: anthropic/claude-sonnet-4-5.
        yield Listing(rest, prefix)
    yield Listing(name, None)
    if "embed" in name:  # The table tells no provider from these names.
        yield from (Listing(name, embedder) for embedder in _EMBEDDERS)


def is_self_hosted(server: str, body: bytes) -> bool:
    """By a reply and its Server header. An address tells nothing, since a proxy for a hosted model may be at any."""
    return "llama.cpp" in server or bool(_OWN_SERVERS.match(body, body.find(b'"system_fingerprint"')))


def _seller_at(host: str) -> str | None:
    from genai_prices.data_snapshot import get_snapshot

    url = f"https://{host.removesuffix(':443')}/"
    return next((each.id for each in get_snapshot().providers if re.match(each.api_pattern, url)), None)
