"""Follows a run at the command line: it becomes `latest`, and a terminal gets a progress bar."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..model.result import CaseResult
from ..runs.lifecycle import Observer
from ..store.latest import mark_latest
from .terminal import say

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressObserver(Observer):
    def __init__(self) -> None:
        self._directory = Path.cwd()  # An agent may move to another as it loads.
        self._bar: Progress | None = None
        self._done = 0
        self._failed = 0

    def on_start(self, folder: Path | None, attempts: int, experiment_url: str | None) -> None:
        if folder:
            mark_latest(folder, self._directory)
        if experiment_url:
            say(f"Watch it at {experiment_url}")
        if sys.stderr.isatty():
            self._bar = _start_bar(attempts)

    def on_result(self, result: CaseResult) -> None:
        if self._bar is None:
            return
        if not result.confirmation:
            self._done += 1
            self._failed += result.has_failed
        if self._done >= 1000 and self._done % 50:  # An update costs more than a trivial case.
            return
        state = f"{self._failed} failed" if self._failed else ""
        if result.confirmation:
            state = "confirming flips"
        self._bar.update(self._bar.task_ids[0], completed=self._done, description=state)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def _start_bar(total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), "{task.description}", TimeElapsedColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=total)
    bar.start()
    return bar
