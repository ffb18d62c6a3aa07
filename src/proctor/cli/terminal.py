"""Standard output carries the result alone. Everything else goes to standard error."""

import contextlib
import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from ..model.report import Report
    from ..runs.ranking import Ranking

FAILED = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
INTERRUPTED = 130
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(text: str) -> None:
    """Print to standard error, with secrets masked and control characters escaped."""
    from .._util.values import scrub

    print(_CONTROL.sub(lambda found: repr(found[0])[1:-1], scrub(text)), file=sys.stderr, flush=True)


class Style(TypedDict):
    color: bool
    width: int | None


def style() -> Style:
    """The colour and width for text on standard output."""
    is_terminal = sys.stdout.isatty()
    return {
        "color": is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
        "width": shutil.get_terminal_size().columns if is_terminal or "COLUMNS" in os.environ else None,
    }


def show_report(report: "Report", format: str) -> None:
    from ..render import render
    from ..render.text import report_text

    if format == "text":
        print(report_text(report, **style()), flush=True)
    else:
        write_document(render(report, format))


def show_ranking(ranking: "Ranking", format: str) -> None:
    from ..render.ranking import ranking_text, render_ranking

    if format == "text":
        print(ranking_text(ranking, **style()), flush=True)
    else:
        write_document(render_ranking(ranking, format))


def show_json(record: object) -> None:
    from .._util.values import to_json

    write_document([to_json(record).decode(), "\n"])


def write_document(chunks: Iterable[str]) -> None:
    """As UTF-8 whatever the locale, since JSON, XML and HTML reports declare that encoding."""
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
