"""A large run's figures, kept in its folder so that they can be shown before any result is read."""

import contextlib
import dataclasses
import os
from copy import copy
from pathlib import Path

import msgspec
from msgspec import Struct

from .._util.values import to_json
from .._util.version import __version__
from ..model.report import Report, RunInfo
from ..store.layout import BASELINE, CASES, LONG_RESULTS, MANIFEST, RESULTS
from ..store.result_index import ResultIndex

_OVERVIEW = "overview.json"
_SOURCES = (MANIFEST, CASES, RESULTS, LONG_RESULTS, BASELINE)
_LARGE = 1 << 20


class _Overview(Struct):
    version: str
    sizes: list[int]
    report: Report


def source_sizes(folder: Path) -> list[int]:
    """Of the files that a report is made from. Times would change when a folder is copied, or restored from a cache."""
    try:
        sizes = {file.name: file.stat().st_size for file in os.scandir(folder) if file.name in _SOURCES}
    except OSError:
        return []
    return [sizes.get(name, -1) for name in _SOURCES]


def is_large(sizes: list[int]) -> bool:
    """Long results are compressed, so their size says little."""
    return sum(sizes) > _LARGE or dict(zip(_SOURCES, sizes, strict=False)).get(LONG_RESULTS, 0) > 0


def without_results(report: Report) -> Report:
    return dataclasses.replace(report, cases=(), case_results=(), confirmations=())


def save_overview(folder: Path, report: Report, sizes: list[int]) -> None:
    if not is_large(sizes):
        return
    ResultIndex.save_if_large(folder)
    kept = without_results(report)
    kept.run, kept.path, kept.stopped = RunInfo(), None, None
    if not report.has_verdict:  # JSON has no NaN. The verdict is withheld again when it is read.
        kept.by_category = {name: copy(category) for name, category in kept.by_category.items()}
        for summary in (kept, *kept.by_category.values()):
            summary.overall_pass_rate = summary.avg_correctness = 0.0
    with contextlib.suppress(OSError):  # It only saves time.
        (folder / _OVERVIEW).write_bytes(to_json(_Overview(__version__, sizes, kept)))


def load_overview(folder: Path, info: RunInfo, sizes: list[int]) -> Report | None:
    """The report without its cases and results. None if none was kept, or the run has changed since."""
    try:
        overview = msgspec.json.decode((folder / _OVERVIEW).read_bytes(), type=_Overview)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
    if (overview.version, overview.sizes) != (__version__, sizes):
        return None
    report = overview.report
    report.run, report.path = info, os.fspath(folder)
    if not report.has_verdict:
        for summary in (report, *report.by_category.values()):
            summary.withhold_verdict()
    return report
