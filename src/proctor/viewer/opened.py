"""A run as the viewer holds it. Each part is read when it is first needed, and kept until the run changes."""

import contextlib
import dataclasses
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from .._util.errors import ProctorError
from ..model.case import TestCase
from ..model.comparison import Comparison
from ..model.report import Report
from ..model.result import CaseResult
from ..render.cases import Attempts
from ..render.html.plots import Plots
from ..runs.listing import is_running
from ..runs.overview import is_large, load_overview, save_overview, source_sizes, without_results
from ..runs.report import compare, load_run
from ..store.folder import RunFolder
from ..store.result_index import ResultIndex
from .runs_folder import NoSuchRun

T = TypeVar("T")
_MOST_KEPT = 6


class Lazy(Generic[T]):
    """Made once, even if several requests want it at the same time."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self.value: T | None = None

    def __call__(self) -> T:
        with self._lock:
            if self.value is None:
                self.value = self._make()
            return self.value


class OpenRun:
    def __init__(self, path: Path) -> None:
        self.stamp = stamp_of(path)
        self.folder = RunFolder.open(path)
        self.is_running = is_running(path)
        self._sizes = source_sizes(path)
        self.is_large = is_large(self._sizes)
        self.overview = Lazy(self._read_overview)
        self.cases = Lazy(lambda: {case.case_id: case for case in self.folder.cases()})
        self.index = Lazy(lambda: ResultIndex(path))
        self.plots = Lazy(self._fill_plots)
        self.has_baseline = (path / "baseline.json").exists()
        self.rows: dict[str, Raw] = {}
        """By case id, the rows of its table that have been made, as JSON."""
        self._comparisons: dict[tuple[str, str], Comparison] = {}

    def read_ahead(self) -> None:
        """Damage is reported to the request that needs what is damaged."""
        with contextlib.suppress(ProctorError):
            self.index()
            self.cases()

    def case(self, case_id: str) -> TestCase:
        if case_id not in self.cases() or case_id not in self.index().attempts:
            raise NoSuchRun(f"{self.folder.path.name} has no result for the case {case_id}.")
        return self.cases()[case_id]

    def attempts(self, case_ids: Iterable[str]) -> Iterator[Attempts]:
        index = self.index()
        wanted = [index.attempts[case_id] for case_id in case_ids]
        results = iter(index.read(chain.from_iterable(wanted)))
        return (Attempts(each[0].case_id, list(islice(results, len(each)))) for each in wanted)

    def results_of(self, case_id: str) -> list[CaseResult]:
        return list(self.index().read(self.index().attempts.get(case_id, ())))

    def confirmations_of(self, case_id: str) -> list[CaseResult]:
        return list(self.index().read(self.index().confirmations.get(case_id, ())))

    def compared_with(self, base: "OpenRun", name: str) -> Comparison:
        """`name` is what the page is to call the other run."""
        if (name, base.stamp) not in self._comparisons:
            found = compare(base.report(), self.report())
            self._comparisons[name, base.stamp] = replace(found, baseline=name)
        return self._comparisons[name, base.stamp]

    def worst_first(self, comparison: Comparison | None, since: int = 0) -> list[str]:
        """The ids of the cases with a result at `since` or later, in the order in which the table opens."""
        attempts = self.index().attempts
        broke = set(comparison.broke if comparison else ())
        groups: tuple[list[str], ...] = [], [], []
        for case_id in self.cases():
            is_new = has_failed = False
            for each in attempts.get(case_id, ()):
                is_new = is_new or each.offset >= since
                has_failed = has_failed or each.has_failed
            if is_new:
                groups[0 if case_id in broke else 1 if has_failed else 2].append(case_id)
        return list(chain(*groups))

    def report(self) -> Report:
        """As `load_run` gives it, without reading every result again for the totals."""
        index, cases = self.index(), self.cases()
        return dataclasses.replace(
            self.overview(),
            cases=list(cases.values()),
            case_results=index.read(each for case_id in cases for each in index.attempts.get(case_id, ())),
            confirmations=list(index.read(chain.from_iterable(index.confirmations.values()))),
        )

    def _read_overview(self) -> Report:
        path = self.folder.path
        if report := load_overview(path, self.folder.info, self._sizes):
            report.experiment_url = self.folder.experiment_url()
            return report
        report = load_run(path)
        if not self.is_running:
            save_overview(path, report, self._sizes)
        return without_results(report)

    def _fill_plots(self) -> Plots:
        plots = Plots()
        for result in self.index().read(chain.from_iterable(self.index().attempts.values())):
            plots.add(result)
        return plots


class OpenRuns:
    """Keeps those that were used last."""

    def __init__(self) -> None:
        self._runs: OrderedDict[Path, OpenRun] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, path: Path) -> OpenRun:
        stamp = stamp_of(path)
        with self._lock:
            run = self._runs.pop(path, None)
            if run is None or run.stamp != stamp:
                run = OpenRun(path)
            self._runs[path] = run
            if len(self._runs) > _MOST_KEPT:
                self._runs.popitem(last=False)
            return run


def stamp_of(path: Path) -> str:
    """It changes whenever the run does, and when it starts or stops."""
    names = ("manifest.json", "results.jsonl", "cases.jsonl", "langsmith.json")
    times = [entry.stat().st_mtime_ns for entry in os.scandir(path) if entry.name in names]
    return "-".join(map(str, [is_running(path), *source_sizes(path), sum(times)]))
