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
    interrupted = False
    with contextlib.ExitStack() as stack:
        stack.enter_context(prints_to_stderr())

        def on_start(folder: Path | None, total: int) -> None:
            if folder:
                mark_latest(folder)
            if sys.stderr.isatty():
                run.on_result = stack.enter_context(progress_bar(total))

        run.on_start = on_start
        try:
            report = begin()
        except Interrupted as interruption:
            report, interrupted = interruption.report, True

    show_report(report, "json" if as_json else "text")
    folder = shlex.quote(report.path or "")
    say(f"Stored in {folder}")
    code = INTERRUPTED if interrupted else report.exit_code
    if run.guards.is_set_up_fault:
        say(f"Error: {run.guards.stopped}\nMend that, then: proctor resume {folder} --retry-errors")
        code = BAD_INPUT
    elif report.partial and as_json:
        say(f"The run is partial. {report.stopped or ''} Go on with: proctor resume {folder}")
    elif push and not interrupted:
        try:
            say(f"Pushed to {report.push(**push)}")
        except ProctorError as error:
            say(f"Error: {error}\nThe local run is whole. Try again with: proctor push {folder}")
            code = BAD_INPUT
    if run.is_in_process and (interrupted or report.errors):
        os._exit(code)  # A thread that hangs would hold up an ordinary exit.
    sys.exit(code)


def show_report(report: EvalReport, format: str) -> None:
    if format == "text":
        from ..render.text import report_text

        print(report_text(report, **style()), flush=True)
    else:
        from ..render import render

        write_document(render(report, format))
