"""A LangSmith client fit for a push, and what to make of its failures."""

import copy
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import tenacity
from langsmith import APIError, Client
from langsmith.utils import LangSmithConnectionError, LangSmithError, is_version_greater_or_equal

from .._util.errors import ProctorError
from .._util.values import shorten
from .masking import Mask
from .private import has_credentials, skip_tenant_lookup

T = TypeVar("T")

WRITE_TIMEOUT = 20.0
"""Seconds without progress after which a write counts as lost. Three of these outlast a one-minute rate limit."""
TRIES = 3
OLDEST_SERVER = "0.16.0"
PARALLEL = 12
SDK_ERRORS = (LangSmithError, APIError)
_REMEDIES = {
    401: "LangSmith does not accept the API key. Check LANGSMITH_API_KEY, and LANGSMITH_ENDPOINT for its region.",
    403: "The API key may not do this. Check its role; an organisation's key also needs LANGSMITH_WORKSPACE_ID.",
    429: "A LangSmith rate or usage limit has been reached. Try again later.",
}


class RequestSize(NamedTuple):
    items: int
    bytes: int


LARGE_REQUEST = RequestSize(500, 3_000_000)
"""LangSmith advertises 100 items, which its own SDK exceeds all the time."""
SMALL_REQUEST = RequestSize(100, 500_000)
"""For a server or proxy that has refused a large one."""


class UploadErrors(logging.Filter):
    """The SDK tells of a failed upload only in its log. This takes those records, to report them once."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message.startswith("Failed to") and "Failed to get info" not in message:
            self.messages.append(message)
        return False


@contextmanager
def connect(client: Client | None, *, uploads: bool = False) -> Iterator[tuple[Client, UploadErrors]]:
    """The user's client, or one made from the environment. Failures are as under `reporting_failures`."""
    is_ours = client is None
    with reporting_failures() as upload_errors:
        client = client or new_client(uploads=uploads)
        try:
            yield _unsampled(client), upload_errors
        finally:
            if is_ours:
                client.close(timeout=0)


@contextmanager
def reporting_failures() -> Iterator[UploadErrors]:
    """The SDK's errors leave as ProctorError, and those that it only logs are collected."""
    log, upload_errors = logging.getLogger("langsmith.client"), UploadErrors()
    log.addFilter(upload_errors)
    try:
        yield upload_errors
    except SDK_ERRORS as error:
        raise ProctorError(explain(error)) from error
    except (json.JSONDecodeError, msgspec.DecodeError) as error:
        raise ProctorError("The reply is not LangSmith's. LANGSMITH_ENDPOINT must be its API, not its site.") from error
    finally:
        log.removeFilter(upload_errors)


def new_client(*, uploads: bool) -> Client:
    """From the environment. Masked uploads go through the SDK, and so need a client with a queue."""
    settings: dict[str, Any] = {"tracing_mode": "langsmith", "tracing_sampling_rate": 1.0}
    client = Client(auto_batch_tracing=False, **settings)
    if not has_credentials(client):
        raise ProctorError("There is no LangSmith API key. Set LANGSMITH_API_KEY.")
    if not client.api_url.startswith(("http://", "https://")):
        raise ProctorError("LANGSMITH_ENDPOINT must start with https:// or http://.")
    if uploads and Mask(client).active:
        if batching := client.info.batch_ingest_config:  # The push decides when a request is full.
            batching["size_limit"] = LARGE_REQUEST.items + 1
        client = Client(info=client.info, **settings)
    client.tracing_sample_rate = None
    skip_tenant_lookup(client)
    return client


def _unsampled(client: Client) -> Client:
    if client.tracing_mode != "langsmith":
        raise ProctorError('This client sends its runs to OpenTelemetry. Make one with tracing_mode="langsmith".')
    if client.tracing_sample_rate is not None:
        client = copy.copy(client)
        client.tracing_sample_rate = None
    return client


def status_of(failure: object) -> int | None:
    """The SDK has one exception class for most statuses, and for uploads only a log line."""
    match = re.search(r"(\d{3}) (?:Client|Server) Error|^Error code: (\d{3})", str(failure))
    return int(match[1] or match[2]) if match else None


def is_transient(failure: object) -> bool:
    """Whether waiting could cure it."""
    if status := status_of(failure):
        return status in (408, 425, 429) or status >= 500
    text = str(failure)
    no_server = re.search("NewConnectionError|NameResolutionError|SSLError", text)
    return not no_server and bool(re.search("(?i)connection|timed out|too long", text))


def explain(failure: object) -> str:
    detail = shorten(re.split(r"trace=|\nContent-Length", str(failure))[0], 500)
    if isinstance(failure, LangSmithConnectionError):
        return f"LangSmith cannot be reached. Check the network and LANGSMITH_ENDPOINT. ({detail})"
    status = status_of(failure)
    remedy = _REMEDIES.get(status or 0)
    if status == 403 and (permission := _missing_permission(str(failure))):
        remedy = f"The API key lacks the permission {permission}. Use a key whose role has it."
    return f"{remedy} ({detail})" if remedy else f"A LangSmith request failed: {detail}"


def _missing_permission(refusal: str) -> str | None:
    if named := re.search(r"required permission ([\w:-]+)", refusal):
        return named[1]
    if re.search(r"POST \S*/sessions ", refusal):
        return "projects:create"
    return None


def check_version(client: Client) -> None:
    version = client.info.version
    if re.fullmatch(r"[\d.]+\d", version) and not is_version_greater_or_equal(version, OLDEST_SERVER):
        raise ProctorError(f"Reading runs needs LangSmith {OLDEST_SERVER} or later, and this is {version}.")


def with_retries(call: Callable[..., T], *args: Any, **options: Any) -> T:
    """For calls that are safe to repeat. The SDK's own retries give up within seconds."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, SDK_ERRORS) and is_transient(error)),
        wait=tenacity.wait_exponential(multiplier=WRITE_TIMEOUT / 40, max=WRITE_TIMEOUT / 2),
        stop=tenacity.stop_after_delay(TRIES * WRITE_TIMEOUT),
        reraise=True,
    )
    return retrying(call, *args, **options)


class RunsPage(msgspec.Struct, Generic[T]):
    items: list[T] | None = None
    next_cursor: str | None = None


def query_page(client: Client, query: dict[str, object], page_type: type[RunsPage[T]]) -> RunsPage[T]:
    """The SDK's own method is async, and its client takes longer to import than most pushes take."""
    url = re.sub(r"(/api)?(/v1)?/?$", "", client.api_url) + "/api/v2/runs/query"
    reply = client.request_with_retries("POST", url, data=msgspec.json.encode(query))
    return msgspec.json.decode(reply.content, type=page_type)


def query_runs(client: Client, query: dict[str, object], page_type: type[RunsPage[T]]) -> Iterator[T]:
    """The runs of every page."""
    while True:
        page = with_retries(query_page, client, query, page_type)
        yield from page.items or ()
        if not page.next_cursor:
            return
        query = {**query, "cursor": page.next_cursor}


def in_utc(time: datetime) -> datetime:
    """LangSmith leaves the time zone out of some replies."""
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)


def in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(PARALLEL) as pool:
        return list(pool.map(function, items))
