"""Tells a provider's passing trouble, and a broken set-up, from an agent's own mistakes."""

import random
import time
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

LONGEST_WAIT = 300.0
_CONNECTION_ERRORS = {"ConnectionError", "APIConnectionError", "TransportError"}


class Failure(Struct, frozen=True):
    kind: Literal["rate_limit", "server", "connection", "set_up"]
    retry_after: float | None = None
    repeatable: bool = True
    """False when a tool has run, and running it twice might do harm."""

    @property
    def passing(self) -> bool:
        return self.kind != "set_up" and (self.retry_after or 0) <= LONGEST_WAIT

    def back_off(self, tries: int) -> float:
        """Seconds to wait after this many tries. Jitter keeps cases that failed together from returning together."""
        wait = min(0.5 * 2.0 ** (tries - 1), 30) if self.retry_after is None else self.retry_after
        return max(wait, 0.05) * random.uniform(1, 1.25)


def classify(error: BaseException) -> Failure | None:
    """Providers' SDKs share no base class, so this goes by the attributes and names that they have in common."""
    for cause in _causes(error):
        status = http_status(cause)
        if status in (401, 402, 403) or (status == 404 and "model" in _text(cause)):
            return Failure("set_up")
        if status == 429:
            return Failure("set_up") if "insufficient_quota" in _text(cause) else Failure("rate_limit", _wait(cause))
        if status is not None:
            return Failure("server", _wait(cause)) if status >= 500 or status == 408 else None
        if _CONNECTION_ERRORS & class_names(cause):
            return Failure("connection")
        if isinstance(cause, ImportError) or "api_key" in _text(cause):
            return Failure("set_up")
    return None


def http_status(error: BaseException) -> int | None:
    for holder, name in ((error, "status_code"), (getattr(error, "response", None), "status_code"), (error, "code")):
        status = getattr(holder, name, None)
        if isinstance(status, int) and 400 <= status < 600 and not isinstance(error, SystemExit):
            return status
    return None


def class_names(value: object) -> set[str]:
    """For recognising a library's types without importing it."""
    return {kind.__name__ for kind in type(value).__mro__}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


def _text(error: BaseException) -> str:
    return " ".join(part for part in error.args if isinstance(part, str)).lower()


def _wait(error: BaseException) -> float | None:
    headers: Any = getattr(getattr(error, "response", None), "headers", None) or getattr(error, "headers", None) or {}
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return float(milliseconds) / 1000
        value = headers.get("retry-after") or headers.get("Retry-After")
        if value.replace(".", "", 1).isdigit():
            return float(value)
        from email.utils import parsedate_to_datetime

        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (AttributeError, TypeError, ValueError):
        return None
