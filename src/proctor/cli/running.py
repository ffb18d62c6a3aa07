"""What `run`, `resume` and `rescore` share: progress, the printed report, the push, and the exit code."""

import contextlib
import os
import shlex
import sys
from typing import NoReturn

from .._util.errors import ProctorError
from ..engine.executors.process.launch import discard_spare
from ..runs.lifecycle import Interrupted, Run
from ..runs.report import EvalReport
from .progress import ProgressObserver
from .terminal import BAD_INPUT, INTERRUPTED, prints_to_stderr, say, show_report


def execute(run: Run, *, as_json: bool) -> NoReturn:
    report, code = _execute(run)
    folder = shlex.quote(report.path or "")
    if not as_json:
        show_report(report, "text")
    say(f"Stored in {folder}")
    if code == BAD_INPUT:
        say(f"Error: {run.guards.stopped}\nMend that, then: proctor resume {folder} --retry-errors")
    elif code != INTERRUPTED and not publish(run, report, folder):
        code = BAD_INPUT
    if as_json:  # After the push, so that it holds the experiment's URL.
        show_report(report, "json")
        if report.partial:
            say(f"The run is partial. {report.stopped or ''} To go on: proctor resume {folder}")
    if run.spec.is_in_process and (code == INTERRUPTED or report.errors):
        os._exit(code)  # A thread that hangs would hold up an ordinary exit.
    sys.exit(code)


def _execute(run: Run) -> tuple[EvalReport, int]:
    if run.spec.is_in_process or run.spec.dask:
        discard_spare()
    try:
        with prints_to_stderr(), contextlib.closing(ProgressObserver()) as observer:
            report = run.execute(observer=observer)
    except Interrupted as interruption:
        return interruption.report, INTERRUPTED
    return report, BAD_INPUT if run.guards.is_set_up_fault else report.exit_code


def publish(run: Run, report: EvalReport, folder: str) -> bool:
    try:
        url = run.publish(report)
    except ProctorError as error:
        say(f"Error: {error}\nThe local run is whole. Try again with: proctor push {folder}")
        return False
    if url:
        say(f"Pushed to {url}")
    return True
