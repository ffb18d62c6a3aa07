"""The details of a page that is one file, in compressed packs of several cases. A pack holds each text once."""

import base64
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._util.errors import ProctorError
from ..._util.values import to_json
from ...model.report import Report
from ...model.result import CaseResult
from ...store.folder import RunFolder
from ..cases import by_case
from .data import Entries
from .plots import Plots
from .steps import Data

MAX_CASES = 50
MAX_CHARACTERS = 2_000_000
"""Of one pack, which is unpacked whole when a case of it is opened."""
ROOM = {"broke": 20_000_000, "failed": 15_000_000, "passed": 5_000_000}
"""Once the packs come to this many bytes, a case of that kind lists its steps without their texts."""


def batches(report: Report, plots: Plots, share: float = 1) -> Iterator[tuple[list[Data], str]]:
    """Rows, and the pack of their details. `share` is the part of the file's room that this run has."""
    entries = Entries(report.comparison, report.confirmations)
    baseline = _BaselineRun(report)
    pack, written = _Pack(0), 0
    unread = iter(report.cases)
    for attempts in by_case(report.case_results):
        case = next((case for case in unread if case.case_id == attempts.id), None)
        for result in attempts.results:
            plots.add(result)
        row = entries.row(attempts, case)
        kind = "broke" if row["move"] == "broke" else "failed" if attempts.has_failed else "passed"
        is_brief = written > ROOM[kind] * share
        needs_baseline = attempts.has_failed or (attempts.typical.model_calls and not is_brief)
        base = baseline.attempts(attempts.id) if needs_baseline else ()
        pack.add(row, entries.details(attempts, case, base, is_brief=is_brief))
        if pack.is_full:
            text = pack.text()
            yield pack.rows, text
            pack, written = _Pack(pack.number + 1), written + len(text)
    if pack.rows:
        yield pack.rows, pack.text()


class _Pack:
    def __init__(self, number: int) -> None:
        self.number = number
        self.rows: list[Data] = []
        self._cases: list[bytes] = []
        self._texts: dict[str, int] = {}
        self._characters = 0

    @property
    def is_full(self) -> bool:
        return len(self.rows) == MAX_CASES or self._characters > MAX_CHARACTERS

    def add(self, row: Data, details: Data) -> None:
        self._characters += sum(len(text) for text in details["texts"] if text not in self._texts)
        numbers = [self._texts.setdefault(text, len(self._texts)) for text in details["texts"]]
        self.rows.append(row | {"pack": self.number, "slot": len(self.rows)})
        self._cases.append(to_json(details | {"texts": numbers}))
        self._characters += len(self._cases[-1])

    def text(self) -> str:
        json = b'{"texts":%s,"cases":[%s]}' % (to_json(list(self._texts)), b",".join(self._cases))
        return base64.b64encode(zlib.compress(json)).decode()


class _BaselineRun:
    """The attempts of the run that a report was compared with. It has none if that folder is gone or damaged."""

    def __init__(self, report: Report) -> None:
        self._results: Sequence[CaseResult] = ()
        self._slots: dict[str, slice] = {}
        for path in _places(report):
            try:
                folder = RunFolder.open(path)
                if report.comparison and folder.info.id == report.comparison.baseline_id:
                    self._read(folder)
                    return
            except ProctorError:
                continue

    def _read(self, folder: RunFolder) -> None:
        cases, repeats = folder.cases(), folder.info.repeats
        self._results = folder.results(cases).results()
        if len(self._results) == len(cases) * repeats:
            self._slots = {case.case_id: slice(at * repeats, (at + 1) * repeats) for at, case in enumerate(cases)}

    def attempts(self, case_id: str) -> Sequence[CaseResult]:
        try:
            return self._results[self._slots[case_id]] if case_id in self._slots else ()
        except ProctorError:
            return ()


def _places(report: Report) -> list[Path]:
    """Where the baseline was, and beside the run, in case the two were moved together."""
    source = report.comparison.baseline if report.comparison else None
    if not source:
        return []
    places = [Path(report.run.directory, source), Path(report.path or ".", "..", Path(source).name)]
    return [path for path in places if os.path.isdir(path)]
