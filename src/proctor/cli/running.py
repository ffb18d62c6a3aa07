"""What `run`, `resume` and `rescore` share: progress, the printed report, the push, and the exit code."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NoReturn, TypeVar

from .._util.errors import ProctorError
from ..engine.executors.process.launch import discard_spare
from ..runs.lifecycle import Interrupted, Run
from ..runs.report import EvalReport
from .progress import ProgressObserver
from .terminal import BAD_INPUT, INTERRUPTED, prints_to_stderr, say, show_report

if TYPE_CHECKING:
    from ..runs.ranking import Ranking

Outcome = TypeVar("Outcome", EvalReport, "Ranking")


def execute(run: Run, *, as_json: bool) -> NoReturn:
    if run.spec.is_in_process or run.spec.dask:
        discard_spare()
    try:
        with following_progress() as observer:
            report = run.execute(observer=observer)
        code = BAD_INPUT if run.guards.is_set_up_fault else report.exit_code
    except Interrupted as interruption:
        report, code = interruption.report, INTERRUPTED
    finish(report, show_report, {run: report}, code, run.guards.stopped, as_json=as_json)


@contextlib.contextmanager
def following_progress() -> Iterator[ProgressObserver]:
    with prints_to_stderr(), contextlib.closing(ProgressObserver()) as observer:
        yield observer


def finish(
    outcome: Outcome,
    show: Callable[[Outcome, str], None],
    reports: Mapping[Run, EvalReport],
    code: int,
    stopped: str | None,
    *,
    as_json: bool,
) -> NoReturn:
    """Print the outcome of one run or of a group, push each of its runs, and exit."""
    folder = shlex.quote(outcome.path or "")
    if not as_json:
        show(outcome, "text")
    say(f"Stored in {folder}")
    if code == BAD_INPUT:
        say(f"Error: {stopped}\nMend that, then: proctor resume {folder} --retry-errors")
    elif code != INTERRUPTED:
        for run, report in reports.items():
            if not _publish(run, report, folder):
                code = BAD_INPUT
    if as_json:  # After the push, so that it holds the experiment's URL.
        show(outcome, "json")
        if outcome.partial:
            say(f"The run is partial. {outcome.stopped or ''} To go on: proctor resume {folder}")
    may_hang = code == INTERRUPTED or any(report.errors for report in reports.values())
    if may_hang and any(run.spec.is_in_process for run in reports):
        os._exit(code)  # A thread that hangs would hold up an ordinary exit.
    sys.exit(code)


def _publish(run: Run, report: EvalReport, folder: str) -> bool:
    try:
        url = run.publish(report)
    except ProctorError as error:
        say(f"Error: {error}\nThe local run is whole. Try again with: proctor push {folder}")
        return False
    if url:
        say(f"Pushed to {url}")
    return True
