"""Tells a provider's transient failure, and a broken set-up, from an agent's own mistakes."""

import random
import re
import time
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from .classes import class_names
from .error_replies import ErrorSummary, causes, message_of, reply_in

Kind = Literal["rate_limit", "server", "connection", "set_up"]

MAX_RETRY_AFTER = 300.0
_MAX_BACK_OFF = 30.0
_CONNECTION_ERRORS = {
    *("ConnectionError", "APIConnectionError", "TransportError", "StreamChunkTimeoutError"),
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("HTTPClientError", "ProtocolError", "ReadTimeoutError", "ChunkedEncodingError"),  # botocore, urllib3, requests
}
_SET_UP_ERRORS = {
    *("ImportError", "DefaultCredentialsError", "NoRegionError", "ProfileNotFound", "NoCredentialsError"),
    *("PartialCredentialsError", "CredentialRetrievalError", "NoAuthTokenError", "TokenRetrievalError", "SSOError"),
}
_LANGCHAIN_ERRORS: dict[str, Kind] = {
    "ModelAuthenticationError": "set_up",
    "ModelPermissionDeniedError": "set_up",
    "ModelNotFoundError": "set_up",
    "ModelRateLimitError": "rate_limit",
    "ModelAPIError": "server",
    "ModelConnectionError": "connection",
    "ModelTimeoutError": "connection",
    "IncompleteStreamError": "connection",
}
# These patterns are for lower-case text. They are compiled on first use, as most runs need none.
_NO_KEY = r"api_key|no api key|api key (?:is )?required"
_TOO_LONG = (
    r"context.(?:length|window|size)|(?:prompt|input) is too long|request.too.large|too many input tokens"
    r"|exceeds the maximum number of tokens"
)
_BROKEN_SET_UP = (
    r"insufficient_quota|billing_(?:hard_limit|not_active|error)|credit balance is too low|api usage limits"
    r"|api_key_invalid|api key (?:not valid|expired)|(?:invalid|incorrect).api.key|user location is not supported"
    r"|deploymentnotfound|model_not_found|model_decommissioned|model identifier is invalid|not a valid model"
    r"|invalid model\b|on-demand throughput isn|, limit: 0\b"
)
_DAILY = r"per.?day|daily"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Failure(Struct, frozen=True):
    kind: Kind
    retry_after: float | None = None
    is_safe_to_retry: bool = True
    """False when a tool has run, and running it twice might do harm."""

    @property
    def is_transient(self) -> bool:
        return self.kind != "set_up" and (self.retry_after or 0) <= MAX_RETRY_AFTER

    def back_off(self, tries: int) -> float:
        """Seconds to wait after this many tries. Jitter keeps cases that failed together from returning together."""
        wait = self.retry_after
        if wait is None:
            wait = min(0.5 * 2.0 ** (tries - 1), _MAX_BACK_OFF)
        return max(wait, 0.05) * random.uniform(1, 1.25)


def classify(error: BaseException) -> Failure | None:
    """None for the agent's own mistake. The provider's reply decides if there is one, and else the error's class."""
    by_class = None
    for cause in causes(error):
        names = class_names(cause)
        if "ContextOverflowError" in names:
            return None
        by_class = by_class or _classify_langchain_error(cause)
        if reply := reply_in(cause):
            is_unclear = reply.status in (200, 404)
            return classify_reply(*reply) or (by_class if is_unclear else None)
        if names & _SET_UP_ERRORS:
            return Failure("set_up")
        if names & _CONNECTION_ERRORS:
            return Failure("connection")
        if not by_class and re.search(_NO_KEY, message_of(cause).lower()):
            return Failure("set_up")
    return by_class


def classify_reply(status: int, headers: Mapping[str, str], body: object) -> Failure | None:
    """For a reply that failed. None if the request was at fault, as with a prompt that is too long.

    `headers` have lower-case names, and `body` is parsed JSON or text. With a status of 200, it is the reply or the
    event of a stream that holds the error.
    """
    summary = ErrorSummary.read(status, headers, body)
    status, text = summary.status, summary.text
    if status < 400 or re.search(_TOO_LONG, text):
        return None
    if status in (401, 402, 403) or (status == 404 and "model" in text) or re.search(_BROKEN_SET_UP, text):
        return Failure("set_up")
    if status not in (408, 429) and status < 500:
        return None
    wait = _wait_in_headers(headers)
    if wait is None:
        wait = _wait_in_text(r"(?:try again in|retry after) ", text)
    if status == 429 and re.search(_DAILY, text) and (wait is None or wait > MAX_RETRY_AFTER):
        return Failure("set_up")  # Gemini's retryDelay is under a minute even then, so it is no guide.
    if wait is None:
        wait = _wait_in_text(r"retrydelay\W+", text)
    return Failure("rate_limit" if status == 429 else "server", wait)


def _classify_langchain_error(error: BaseException) -> Failure | None:
    for base in type(error).__mro__:
        if base.__module__ == "langchain_core.exceptions" and base.__name__ in _LANGCHAIN_ERRORS:
            return Failure(_LANGCHAIN_ERRORS[base.__name__])
    return None


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+\.?\d*", headers.get(name, "")):
            return float(headers[name]) * unit
    if "retry-after" not in headers:
        return None
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _wait_in_text(lead: str, text: str) -> float | None:
    """A time such as `20ms`, `1m26.4s` or `6 seconds` that follows the pattern `lead`."""
    part = r"(\d+(?:\.\d+)?) ?(ms|s|m(?!illi)|h)"
    found = re.search(f"{lead}((?:{part})+)", text)
    if not found:
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, found[1]))
