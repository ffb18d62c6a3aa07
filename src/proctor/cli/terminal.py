"""Standard output carries the result alone. Everything else goes to standard error."""

import contextlib
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

BAD_INPUT, INTERRUPTED = 2, 130
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(text: str) -> None:
    from ..model.values import scrub

    print(_CONTROL.sub(lambda found: repr(found[0])[1:-1], scrub(text)), file=sys.stderr, flush=True)


def style() -> dict[str, Any]:
    """The colour and width for text on standard output."""
    is_terminal = sys.stdout.isatty()
    return {
        "color": is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
        "width": shutil.get_terminal_size().columns if is_terminal or "COLUMNS" in os.environ else None,
    }


def write_document(chunks: Iterable[str]) -> None:
    """As UTF-8 whatever the locale, which is what JSON, XML and HTML say of themselves."""
    sys.stdout.flush()
    sys.stdout.buffer.writelines(chunk.encode() for chunk in chunks)
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """For users' code that runs in this process."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[Any], None]]:
    """Gives a function to call with each result."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), "{task.description}", TimeElapsedColumn(), TimeRemainingColumn()
    done = failed = 0
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)

        def advance(result: Any) -> None:
            nonlocal done, failed
            done, failed = done + 1, failed + (not result.passed and not result.confirmation)
            if done < 1000 or not done % 50:  # An update costs more than a trivial case.
                state = "confirming flips" if result.confirmation else f"{failed} failed" if failed else ""
                bar.update(task, completed=min(done, total), description=state)

        yield advance
