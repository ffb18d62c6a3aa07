"""Reads the traces of a LangSmith project."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
from langsmith import Client
from langsmith.utils import LangSmithNotFoundError
from msgspec import Struct

from .._util.errors import ProctorError
from ..tracing.imported.langsmith_runs import TracedRun
from .connection import check_version, connect, in_utc, query_runs, with_retries

_CLOCK_SKEW = timedelta(minutes=1)


class _Page(Struct):
    items: list[TracedRun] | None = None
    next_cursor: str | None = None


class ProjectTraces:
    """The newest `limit` traces that began from `since` to before `until`, and whose root matches `filter`."""

    def __init__(self, project: str, since: datetime, until: datetime, filter: str | None, limit: int | None) -> None:
        self._project, self._since, self._until, self._filter, self._limit = project, since, until, filter, limit

    def runs(self, client: Client | None) -> Iterator[TracedRun]:
        """Every run of those traces, among some of others. `includes` tells their roots apart afterwards."""
        with connect(client) as (client, _):
            check_version(client)
            try:
                project_id = str(with_retries(client.read_project, project_name=self._project).id)
            except LangSmithNotFoundError:
                raise ProctorError(
                    f"LangSmith has no project {self._project!r}. Check its name and the workspace."
                ) from None
            query: dict[str, object] = {"project_ids": [project_id]}
            if self._filter:
                query["trace_filter"] = self._filter
            window = {"min_start_time": self._since, "max_start_time": self._until}
            roots = _pages(client, {**query, **window, "is_root": True}, ("id", "trace_id", "start_time", "end_time"))
            earliest, latest = self._until, self._since
            for root in itertools.islice(roots, self._limit):
                earliest = min(earliest, in_utc(root.start_time))
                latest = max(latest, in_utc(root.end_time or datetime.now(UTC)))
            self._since = earliest
            if earliest < self._until:  # A trace's later runs may begin after `until`.
                window = {"min_start_time": earliest - _CLOCK_SKEW, "max_start_time": latest + _CLOCK_SKEW}
                yield from _pages(client, {**query, **window}, TracedRun.__struct_fields__)

    def includes(self, root: TracedRun) -> bool:
        return self._since <= in_utc(root.start_time) < self._until


def _pages(client: Client, query: dict[str, object], fields: tuple[str, ...]) -> Iterator[TracedRun]:
    query = {**query, "selects": [name.upper() for name in fields], "page_size": 200 if "inputs" in fields else 1000}
    while True:
        page = msgspec.json.decode(with_retries(query_runs, client, query), type=_Page)
        yield from page.items or ()
        if not page.next_cursor:
            return
        query["cursor"] = page.next_cursor
