"""What an experiment lacks. LangSmith accepts an upload before it stores it, so only reading it back is proof."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from langsmith import Client
from langsmith.schemas import Feedback, TracerSession
from langsmith.utils import LangSmithError
from msgspec import DecodeError, Struct

from .connection import RunsPage, in_parallel, in_utc, query_page, query_runs, with_retries
from .upload import AttemptUpload, part_id

SOURCE = {"pushed_by": "proctor"}
"""Tells our summary feedback from other people's."""
_RUNS_PER_LOOKUP = 50


class ArrivedRun(NamedTuple):
    start: datetime
    keys: tuple[str, ...]
    """The feedback keys that have exactly one score."""


class Gap(NamedTuple):
    """What is missing of one attempt."""

    case_id: str
    run_ids: list[str]
    keys: list[str]
    start: datetime | None
    """The root's, if that has arrived."""

    @classmethod
    def whole(cls, attempt: AttemptUpload) -> "Gap":
        return cls(attempt.result.case_id, attempt.run_ids, list(attempt.scores), None)


@dataclass
class Gaps:
    attempts: dict[str, Gap] = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)
    surplus: list[str] = field(default_factory=list)
    """Our own feedback that is there twice, or sums up fewer attempts."""
    foreign: int = 0
    """Runs that are no attempt of this report."""
    last_start: datetime | None = None
    """Of the runs that have arrived. The experiment must not end before it."""

    @property
    def runs(self) -> int:
        return sum(len(gap.run_ids) for gap in self.attempts.values())

    @property
    def scores(self) -> int:
        return len(self.summary) + sum(len(gap.keys) for gap in self.attempts.values())

    def __len__(self) -> int:
        return self.runs + self.scores + len(self.surplus)

    def __str__(self) -> str:
        cases = list(dict.fromkeys(gap.case_id for gap in self.attempts.values()))
        places = [f"case {case_id!r}" for case_id in cases[:3]]
        if len(cases) > 3:
            places.append(f"{len(cases) - 3:,} more cases")
        if self.summary:
            places.append("the summary")
        if not places:
            return f"{len(self.surplus):,} surplus scores could not be removed"
        return f"{self.runs:,} runs and {self.scores:,} scores are missing ({', '.join(places)})"


def compare(expected: dict[str, Gap], summary: Iterable[str], stored: dict[str, ArrivedRun]) -> Gaps:
    """`expected` is the whole of each attempt, by its id."""
    gaps = Gaps(summary=list(summary))
    for attempt_id, whole in expected.items():
        root = stored.get(attempt_id)
        run_ids = [run_id for run_id in whole.run_ids if stored.pop(run_id, None) is None]
        keys = [key for key in whole.keys if not (root and key in root.keys)]
        if run_ids or keys:
            gaps.attempts[attempt_id] = Gap(whole.case_id, run_ids, keys, root.start if root else None)
    gaps.foreign = len(stored)
    return gaps


def find_gaps(client: Client, experiment: TracerSession, expected: dict[str, Gap], summary: Collection[str]) -> Gaps:
    """Compare the experiment with the attempts and the summary's feedback ids."""
    # The summary is written last and read first: once it shows, a run that was sent twice most likely shows twice.
    overall = _feedback(client, session=experiment.id, level="session")
    ours = Counter(str(item.id) for item in overall if _is_ours(item))
    stored = _runs(client, experiment)
    last_start = max((run.start for run in stored.values()), default=None)
    gaps = compare(expected, [item for item in summary if item not in ours], stored)
    gaps.last_start = last_start
    gaps.surplus = [item for item, copies in ours.items() if copies > 1 or item not in summary]
    if not gaps.runs:  # while runs are still on their way, a closer look would only use up the rate limit
        count_by_id(client, experiment, gaps)
    return gaps


def count_by_id(client: Client, experiment: TracerSession, gaps: Gaps) -> None:
    """A run's totals also count what people added under the same key, so a doubt is settled by the ids."""
    roots = [root for root, gap in gaps.attempts.items() if gap.keys]
    groups = [roots[index : index + _RUNS_PER_LOOKUP] for index in range(0, len(roots), _RUNS_PER_LOOKUP)]

    def settle(group: list[str]) -> None:
        copies = Counter(str(item.id) for item in _feedback(client, run_ids=group, session=experiment.id))
        for root in group:
            gap = gaps.attempts[root]
            ids = {key: part_id(root, key) for key in gap.keys}
            gaps.surplus.extend(item for item in ids.values() if copies[item] > 1)
            gap.keys[:] = [key for key, item in ids.items() if not copies[item]]
            if not (gap.keys or gap.run_ids):
                del gaps.attempts[root]

    in_parallel(settle, groups)


def _is_ours(feedback: Feedback) -> bool:
    return SOURCE.items() <= ((feedback.feedback_source and feedback.feedback_source.metadata) or {}).items()


def _feedback(client: Client, **filters: Any) -> list[Feedback]:
    return with_retries(lambda: list(client.list_feedback(**filters)))


class _Tally(Struct):
    n: int | None = None
    errors: int | None = None


class _Run(Struct):
    id: str
    start_time: datetime
    feedback_stats: dict[str, _Tally] | None = None


def is_empty(client: Client, experiment: TracerSession) -> bool:
    """False if LangSmith will not say."""
    try:
        return not query_page(client, _query(experiment, page_size=1), RunsPage[_Run]).items
    except (LangSmithError, DecodeError):
        return False


def _query(experiment: TracerSession, page_size: int) -> dict[str, object]:
    """The SDK loads only the runs between an experiment's start and its end, so no other counts as arrived."""
    end = experiment.end_time or datetime.now(UTC) + timedelta(days=1)  # An open one will end after its last run.
    return {
        "project_ids": [str(experiment.id)],
        "selects": ["ID", "START_TIME", "FEEDBACK_STATS"],
        "min_start_time": in_utc(experiment.start_time),
        "max_start_time": in_utc(end),
        "page_size": page_size,
    }


def _runs(client: Client, experiment: TracerSession) -> dict[str, ArrivedRun]:
    stored = {}
    for run in query_runs(client, _query(experiment, page_size=1000), RunsPage[_Run]):
        tallies = (run.feedback_stats or {}).items()
        keys = (sys.intern(key) for key, tally in tallies if (tally.n or 0) + (tally.errors or 0) == 1)
        stored[run.id] = ArrivedRun(in_utc(run.start_time), tuple(keys))
    return stored
