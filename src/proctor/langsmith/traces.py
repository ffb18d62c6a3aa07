"""Reads the traces of a LangSmith project."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from langsmith import Client
from langsmith.utils import LangSmithNotFoundError

from .._util.errors import ProctorError
from ..tracing.imported.langsmith_runs import TracedRun
from .connection import RunsPage, check_version, connect, in_utc, query_runs, with_retries

_CLOCK_SKEW = timedelta(minutes=1)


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
            roots = _runs(client, {**query, **window, "is_root": True}, ("id", "trace_id", "start_time", "end_time"))
            earliest, latest = self._until, self._since
            for root in itertools.islice(roots, self._limit):
                earliest = min(earliest, in_utc(root.start_time))
                latest = max(latest, in_utc(root.end_time or datetime.now(UTC)))
            self._since = earliest
            if earliest < self._until:  # A trace's later runs may begin after `until`.
                window = {"min_start_time": earliest - _CLOCK_SKEW, "max_start_time": latest + _CLOCK_SKEW}
                yield from _runs(client, {**query, **window}, TracedRun.__struct_fields__)

    def includes(self, root: TracedRun) -> bool:
        return self._since <= in_utc(root.start_time) < self._until


def _runs(client: Client, query: dict[str, object], fields: tuple[str, ...]) -> Iterator[TracedRun]:
    selects = [name.upper() for name in fields]
    page_size = 200 if "inputs" in fields else 1000
    return query_runs(client, {**query, "selects": selects, "page_size": page_size}, RunsPage[TracedRun])
