"""Report formats. Each is a module of the same name with a `chunks(report)` function, imported only when used."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from .._util.errors import ProctorError, unknown
from ..model.report import Report

FORMATS = {
    "text": "report.txt",
    "json": "report.json",
    "html": "report.html",
    "junit": "junit.xml",
    "markdown": "report.md",
    "csv": "report.csv",
}
"""The file name to use for each format."""


def format_of(path: Path) -> str:
    """The format that a file's suffix stands for."""
    by_suffix = {Path(file).suffix: name for name, file in FORMATS.items()}
    suffix = path.suffix.lower() or ".txt"
    if suffix not in by_suffix:
        choices = ", ".join(by_suffix)
        raise ProctorError(
            f"No report format has the suffix of {path}. Use one of {choices}, or name one with --format."
        )
    return by_suffix[suffix]


def render(report: Report, format: str) -> Iterator[str]:
    """The report in pieces, so that a large one is never held whole. Write them as UTF-8."""
    if format not in FORMATS:
        raise unknown("report format", format, FORMATS)
    chunks: Iterator[str] = import_module(f"{__name__}.{format}").chunks(report)
    return chunks
