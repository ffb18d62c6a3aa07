"""Report formats. Each is a module of the same name with a `chunks(report)` function, imported only when used."""

from collections.abc import Iterator
from importlib import import_module

from ..model.errors import unknown
from ..model.report import Report

FORMATS = {
    "text": "report.txt",
    "json": "report.json",
    "html": "report.html",
    "junit": "junit.xml",
    "markdown": "report.md",
}
"""The file name to use for each format."""


def render(report: Report, format: str) -> Iterator[str]:
    """The report in pieces, so that a large one is never held whole. Write them as UTF-8."""
    if format not in FORMATS:
        raise unknown("report format", format, FORMATS)
    chunks: Iterator[str] = import_module(f"{__name__}.{format}").chunks(report)
    return chunks
