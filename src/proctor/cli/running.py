"""What `run`, `resume` and `rescore` share: progress, the printed report, the push, and the exit code."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ..model.errors import ProctorError
from ..report import EvalReport
from ..run import Interrupted, Run
from ..store.folder import mark_latest
from .terminal import BAD_INPUT, INTERRUPTED, prints_to_stderr, progress_bar, say, style, write_document


def carry_out(
    run: Run, begin: Callable[[], EvalReport], *, as_json: bool, push: dict[str, str | None] | None = None
) -> NoReturn:
    try:
        report = _with_progress(run, begin)
        code = BAD_INPUT if run.guards.is_set_up_fault else report.exit_code
    except Interrupted as interruption:
        report, code = interruption.report, INTERRUPTED
    folder = shlex.quote(report.path or "")
    if not as_json:
        show_report(report, "text")
    say(f"Stored in {folder}")
    if code == BAD_INPUT:
        say(f"Error: {run.guards.stopped}\nMend that, then: proctor resume {folder} --retry-errors")
    elif push and code != INTERRUPTED and not _push(report, push, folder):
        code = BAD_INPUT
    if as_json:  # After the push, so that it holds the experiment's URL.
        show_report(report, "json")
        if report.partial:
            say(f"The run is partial. {report.stopped or ''} To go on: proctor resume {folder}")
    if run.is_in_process and (code == INTERRUPTED or report.errors):
        os._exit(code)  # A thread that hangs would hold up an ordinary exit.
    sys.exit(code)


def _with_progress(run: Run, begin: Callable[[], EvalReport]) -> EvalReport:
    with prints_to_stderr(), contextlib.ExitStack() as stack:

        def on_start(folder: Path | None, total: int) -> None:
            if folder:
                mark_latest(folder)
            if sys.stderr.isatty():
                run.on_result = stack.enter_context(progress_bar(total))

        run.on_start = on_start
        return begin()


def _push(report: EvalReport, options: dict[str, str | None], folder: str) -> bool:
    try:
        say(f"Pushed to {report.push(**options)}")
    except ProctorError as error:
        say(f"Error: {error}\nThe local run is whole. Try again with: proctor push {folder}")
        return False
    return True


def show_report(report: EvalReport, format: str) -> None:
    if format == "text":
        from ..render.text import report_text

        print(report_text(report, **style()), flush=True)
    else:
        from ..render import render

        write_document(render(report, format))
