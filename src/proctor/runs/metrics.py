"""A run's metrics: checked before it starts, measured when it ends, and put into its report."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .._util.errors import ProctorError, unknown
from .._util.imports import add_import_paths
from ..analysis.classification import Confusion
from ..config.suite import Suite
from ..engine.spec import RunSpec
from ..model.case import TestCase
from ..model.comparison import CaseRecord
from ..model.metrics import BY_LABEL, CLASSIFICATION, NO_LABEL, OVERALL, Measurement
from ..model.report import Report
from ..model.result import CaseResult
from ..scorers.labels import Labels
from ..scorers.returns import unused_name
from .own_metrics import OwnMetric, metric_name

_MOST_NAMES = 20


class RunMetrics:
    """Classification is worked out whenever a report is built. The user's functions run once, and are stored."""

    def __init__(self, suite: Suite, spec: RunSpec, cases: Sequence[TestCase]) -> None:
        self._suite = suite
        self._spec = spec
        self._cases = cases
        self._own = [each for each in suite.metrics if each != CLASSIFICATION]

    def check(self) -> None:
        """Raise ProctorError for a function that cannot be called, or a floor that no metric could meet."""
        floors = self._suite.min_metrics
        if floors and not self._suite.metrics:
            raise ProctorError("min_metrics needs metrics to check. Set `metrics`, for example to classification.")
        built_in = self._classification_names() if CLASSIFICATION in self._suite.metrics else []
        functions = self._functions
        for function in functions:
            if function.name in built_in:
                raise ProctorError(f"classification has a metric called {function.name}. Rename your function.")
        names = [*built_in, *(function.name for function in functions)]
        for name, floor in floors.items():
            if name in built_in and floor > 1:
                raise ProctorError(f"min_metrics: {name} is at most 1, so it cannot reach {floor:g}. Write a fraction.")
            if name not in names and not any(function.may_return(name, names) for function in functions):
                raise unknown("metric in min_metrics,", name, _nearest(name, names))

    def measure(self, results: Sequence[CaseResult]) -> dict[str, Measurement]:
        """The user's own metrics. It never raises, since the results have been paid for."""
        if not self._own:
            return {}
        try:
            functions = self._functions
        except ProctorError as error:
            return {metric_name(each): Measurement(error=str(error)) for each in self._own}
        # As plain data, so that a function is given the same whether or not the answers were stored.
        attempts = [result.storable() for result in results]
        measured: dict[str, Measurement] = {}
        for function in functions:
            for name, measurement in function.measure(attempts, self._cases, self._spec).items():
                measured[name] = _ambiguous() if name in measured else measurement
        return measured

    @functools.cached_property
    def _functions(self) -> list[OwnMetric]:
        if self._own:
            add_import_paths(*self._spec.import_paths)
        functions: dict[str, OwnMetric] = {}
        for each in self._own:
            name = unused_name(metric_name(each), functions)
            functions[name] = OwnMetric(each, name)
        return list(functions.values())

    def _classification_names(self) -> list[str]:
        labels = Labels(self._cases, []).names
        if self._cases and not labels:
            raise ProctorError("The classification metrics need labels. Give the cases an expected value.")
        return [*OVERALL, *(f"{name}:{label}" for label in labels for name in BY_LABEL)]


def add_metrics(report: Report) -> list[str]:
    """Fill in the report's metrics, and return the notes that go with them."""
    settings = report.run.settings
    notes = _add_classification(report) if CLASSIFICATION in settings.get("metrics", ()) else []
    measured = report.run.metrics
    if report.partial or not measured:
        why = "the run is partial" if report.partial else "the run ended before that. Use `proctor resume`"
        own = [each for each in settings.get("metrics", ()) if each != CLASSIFICATION]
        measured = {metric_name(each): Measurement(error=why) for each in own}
    for name, measurement in measured.items():
        if name in report.metrics:
            measurement = _ambiguous()
        report.metrics[name] = measurement.value
        if measurement.error:
            notes.append(f"The metric {name} was not computed: {measurement.error.removesuffix('.')}.")
    if report.failed and settings.get("min_metrics") and not (report.comparison or "min_pass_rate" in settings):
        notes.append("min_metrics decides this run, so cases may fail. To limit those too, set min_pass_rate.")
    return notes


def add_labels(records: Sequence[CaseRecord], report: Report) -> None:
    """What a comparison needs in order to classify the cases that two runs share."""
    if CLASSIFICATION not in report.run.settings.get("metrics", ()):
        return
    by_id = {record.id: record for record in records}
    for case_id, attempt in _labels(report).of(report.case_results):
        by_id[case_id].labels.append(attempt)


def _add_classification(report: Report) -> list[str]:
    attempts = Counter(attempt for _, attempt in _labels(report).of(report.case_results))
    if not attempts:
        report.metrics |= dict.fromkeys(OVERALL)
        return []
    confusion = Confusion(attempts.elements())
    report.metrics |= confusion.metrics()
    report.classification = confusion.table()
    notes = []
    if left_out := report.attempts - attempts.total():
        notes.append(f"The classification leaves out attempts that have no expected value: {left_out:,}.")
    if unread := sum(count for (_, given), count in attempts.items() if given == NO_LABEL):
        notes.append(f"Answers that are none of the labels count as wrong: {unread:,} of {attempts.total():,}.")
    return notes


def _labels(report: Report) -> Labels:
    scorers: list[Any] = report.run.settings.get("scorers", [])
    return Labels(report.cases, scorers)


def _nearest(name: str, names: list[str]) -> list[str]:
    """There are three for each label, and there may be thousands of labels."""
    from difflib import get_close_matches

    return names if len(names) <= _MOST_NAMES else get_close_matches(name, names, _MOST_NAMES, cutoff=0)


def _ambiguous() -> Measurement:
    return Measurement(error="two metrics have this name. Rename one")
