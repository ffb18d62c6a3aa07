"""How a suite's cases did from run to run."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from .._util.errors import ProctorError
from ..model.case import TestCase
from ..render.cases import LABELS
from ..render.html.data import Entries, brief_answer
from ..render.html.steps import Data
from ..runs.listing import ListedRun
from ..store.result_index import IndexedResult, ResultIndex
from .opened import OpenRun, stamp_of
from .runs_folder import RunsFolder

MOST_RUNS = 30
MOST_CASES = 100


class Square(NamedTuple):
    """How one case did in one run."""

    status: str
    label: str

    @property
    def has_failed(self) -> bool:
        return self.status not in ("passed", "collected")


class Matrix(NamedTuple):
    runs: list[ListedRun]
    """The oldest first."""
    rows: dict[str, list[Square | None]]
    """The first of the cases that failed in any of them. Those that failed last come first."""
    failed: int
    cases: int
    unread: int
    """Runs whose results are damaged."""


class Appearance(NamedTuple):
    """One case in one run."""

    run: ListedRun
    case: TestCase | None = None
    row: Data | None = None
    answer: str = ""
    is_edited: bool = False
    problem: str | None = None


def matrix(folder: RunsFolder, runs: Sequence[ListedRun]) -> Matrix:
    """`runs` are a suite's, the newest first."""
    recent = runs[:MOST_RUNS]
    read: list[ListedRun] = []
    columns: list[dict[str, Square]] = []
    for run in reversed(recent):
        try:
            path = folder.find(run.path)
            columns.append(_squares(path, stamp_of(path)))
        except ProctorError:
            continue
        read.append(run)
    failed = dict.fromkeys(key for each in reversed(columns) for key, square in each.items() if square.has_failed)
    rows = {key: [column.get(key) for column in columns] for key in list(failed)[:MOST_CASES]}
    return Matrix(read, rows, len(failed), len(set().union(*columns)), len(recent) - len(read))


def appearances(folder: RunsFolder, runs: Sequence[ListedRun], case_id: str) -> list[Appearance]:
    """The newest first, as `runs` are. A run that has no result for the case is left out."""
    return list(_appearances(folder, runs[::-1], case_id))[::-1]


def _appearances(folder: RunsFolder, runs: Sequence[ListedRun], case_id: str) -> Iterator[Appearance]:
    digest = None
    for listed in runs:
        try:
            run = OpenRun(folder.find(listed.path))
            if case_id not in run.index().attempts:
                continue
            case = run.case(case_id)
            [attempts] = run.attempts([case_id])
        except ProctorError as error:
            yield Appearance(listed, problem=str(error))
            continue
        earlier, digest = digest, case.digest()
        row = Entries().row(attempts, case)
        yield Appearance(listed, case, row, brief_answer(attempts.typical), is_edited=earlier not in (None, digest))


@lru_cache(MOST_RUNS)
def _squares(path: Path, stamp: str) -> dict[str, Square]:
    """The stamp is only there to tell the cache that the run has changed."""
    shared: dict[Square, Square] = {}
    squares = ((case_id, _square(attempts)) for case_id, attempts in ResultIndex(path).attempts.items())
    return {case_id: shared.setdefault(square, square) for case_id, square in squares}


def _square(attempts: list[IndexedResult]) -> Square:
    failures = [each for each in attempts if each.has_failed]
    status: str = (failures or attempts)[0].status
    if failures and any(each.passed for each in attempts):
        status = "flaky"
    tally = f" {len(attempts) - len(failures)}/{len(attempts)}" if len(attempts) > 1 else ""
    return Square(status, LABELS[status] + tally)
