"""Tells a provider's transient failure, and a broken set-up, from an agent's own mistakes."""

import random
import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from .classes import class_names

MAX_RETRY_AFTER = 300.0
_MAX_BACK_OFF = 30.0
_CONNECTION_ERRORS = {"ConnectionError", "APIConnectionError", "TransportError"}


class Failure(Struct, frozen=True):
    kind: Literal["rate_limit", "server", "connection", "set_up"]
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
    """Providers' SDKs share no base class, so this goes by the attributes and names that they have in common."""
    for cause in _causes(error):
        status = http_status(cause)
        if status is not None:
            return _classify_status(status, cause)
        if _CONNECTION_ERRORS & class_names(cause):
            return Failure("connection")
        if isinstance(cause, ImportError) or "api_key" in _text(cause):
            return Failure("set_up")
    return None


def http_status(error: BaseException) -> int | None:
    if isinstance(error, SystemExit):  # Its `code` is an exit code.
        return None
    response = getattr(error, "response", None)
    for holder, name in ((error, "status_code"), (response, "status_code"), (error, "code")):
        status = getattr(holder, name, None)
        if isinstance(status, int) and 400 <= status < 600:
            return status
    return None


def _classify_status(status: int, error: BaseException) -> Failure | None:
    is_unknown_model = status == 404 and "model" in _text(error)
    is_out_of_quota = status == 429 and "insufficient_quota" in _text(error)
    if status in (401, 402, 403) or is_unknown_model or is_out_of_quota:
        return Failure("set_up")
    if status == 429:
        return Failure("rate_limit", _retry_after(error))
    if status >= 500 or status == 408:
        return Failure("server", _retry_after(error))
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    for _ in range(10):
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif error.__cause__ is not None:
            error = error.__cause__
        else:
            return


def _text(error: BaseException) -> str:
    return " ".join(part for part in error.args if isinstance(part, str)).lower()


def _retry_after(error: BaseException) -> float | None:
    from email.utils import parsedate_to_datetime

    response = getattr(error, "response", None)
    headers = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return float(milliseconds) / 1000
        value = headers.get("retry-after") or headers.get("Retry-After") or ""
        if value.replace(".", "", 1).isdigit():
            return float(value)
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (AttributeError, TypeError, ValueError):
        return None
