"""Uploads runs and feedback in the requests that the SDK would make.

The SDK's own queue spends more time on a score than all the rest of a run does on a case, and delays the exit.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime

import msgspec
import zstandard
from langsmith import Client
from langsmith.utils import LangSmithAPIError, LangSmithConflictError, LangSmithConnectionError, LangSmithError

from .connection import PARALLEL, SMALL_REQUEST, TRIES, RequestSize, is_transient
from .masking import Data
from .private import runtime_details

_OWN_PARTS = ("inputs", "outputs", "extra", "error")
_encode = msgspec.json.Encoder().encode


def takes_multipart(client: Client) -> bool:
    config = client.info.batch_ingest_config
    return bool(config and config.get("use_multipart_endpoint"))


class MultipartUploader:
    """It applies no masks, so it is not for a client that has any."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._details = runtime_details(client)
        self._compresses = bool((client.info.instance_flags or {}).get("zstd_compression_enabled"))
        self._boundary = os.urandom(16).hex()

    def upload(self, attempts: Iterable[list[Data]], limit: RequestSize, refusals: list[str]) -> None:
        """Each attempt is the arguments of its calls to `create_run` and `create_feedback`."""
        at_once = 1 if limit is SMALL_REQUEST else PARALLEL
        running: set[Future[None]] = set()
        with ThreadPoolExecutor(at_once) as pool:
            for items in self._requests(attempts, limit):
                if len(running) == at_once:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in done:
                        future.result()
                if any(map(is_transient, refusals)):  # Stop sending to a server that is overloaded.
                    break
                running.add(pool.submit(self._post, items, refusals))
        for future in running:
            future.result()

    def _requests(self, attempts: Iterable[list[Data]], limit: RequestSize) -> Iterator[list[bytes]]:
        """An attempt that fits in one request is not split, so that its scores do not arrive before its run."""
        request: list[bytes] = []
        size = 0
        for attempt in attempts:
            items = [self._feedback(item) if "feedback_id" in item else self._run(item) for item in attempt]
            groups = [items]
            if len(items) > limit.items or sum(map(len, items)) > limit.bytes:
                groups = [[item] for item in items]
            for group in groups:
                added = sum(map(len, group))
                if request and (len(request) + len(group) > limit.items or size + added > limit.bytes):
                    yield request
                    request, size = [], 0
                request += group
                size += added
        if request:
            yield request

    def _run(self, arguments: Data) -> bytes:
        run = {key: value for key, value in arguments.items() if value is not None}
        metadata = self._details.get("metadata", {}) | run["extra"]["metadata"]
        run["extra"] = {**self._details, **run["extra"], "metadata": metadata}
        name = f"post.{run['id']}"
        fields = [self._part(f"{name}.{field}", run.pop(field)) for field in _OWN_PARTS if field in run]
        return b"".join([self._part(name, run), *fields])

    def _feedback(self, arguments: Data) -> bytes:
        feedback = {key: value for key, value in arguments.items() if value is not None}
        feedback["id"] = feedback.pop("feedback_id")
        feedback["feedback_source"] = {"type": "model", "metadata": feedback.pop("source_info", {})}
        feedback["created_at"] = feedback["modified_at"] = datetime.now(UTC)
        if "score" in feedback:
            feedback["score"] = round(feedback["score"], 4)
        return self._part(f"feedback.{feedback['id']}", feedback)

    def _part(self, name: str, value: object) -> bytes:
        json = _encode(value)
        head = (
            f"--{self._boundary}\r\n"
            f'Content-Disposition: form-data; name="{name}"\r\n'
            "Content-Type: application/json\r\n"
            f"Content-Length: {len(json)}\r\n\r\n"
        )
        return head.encode() + json + b"\r\n"

    def _post(self, items: list[bytes], refusals: list[str]) -> None:
        body = b"".join([*items, f"--{self._boundary}--\r\n".encode()])
        headers = {"Content-Type": f"multipart/form-data; boundary={self._boundary}"}
        if self._compresses:
            body = zstandard.compress(body, 1)
            headers["Content-Encoding"] = "zstd"
        for tries_left in reversed(range(TRIES)):
            try:
                self._client.request_with_retries("POST", "/runs/multipart", data=body, headers=headers)
            except LangSmithConflictError:  # Some of it is there already. The read-back finds what is not.
                pass
            except LangSmithError as error:
                if tries_left and isinstance(error, LangSmithConnectionError | LangSmithAPIError):
                    continue
                refusals.append(str(error))
            return
