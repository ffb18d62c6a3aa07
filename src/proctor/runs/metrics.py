"""Puts a run's metrics into its report. This runs none of the user's code."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from .._util.classes import name_of
from ..analysis.classification import Confusion
from ..model.case import TestCase
from ..model.metrics import CLASSIFICATION, NO_LABEL, OVERALL, Labelled, Measurement
from ..model.report import Report, RunInfo
from ..model.result import CaseResult
from ..scorers.labels import Labels

AMBIGUOUS = Measurement(error="two metrics have this name. Rename one")


def metric_name(metric: object) -> str:
    """Of a function, a reference to one, or the `<name>` that is stored for one that cannot be imported."""
    name = metric.rpartition(":")[2].rpartition(".")[2] if isinstance(metric, str) else name_of(metric)
    return "metric" if name.strip("<>") == "lambda" else name.strip("<>")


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
            measurement = AMBIGUOUS
        report.metrics[name] = measurement.value
        if measurement.error:
            notes.append(f"The metric {name} was not computed: {measurement.error.removesuffix('.')}.")
    if report.failed and settings.get("min_metrics") and not (report.comparison or "min_pass_rate" in settings):
        notes.append("min_metrics allows wrong answers. To limit those too, set min_pass_rate.")
    return notes


def labels_by_case(
    info: RunInfo, cases: Iterable[TestCase], results: Iterable[CaseResult]
) -> dict[str, list[Labelled]]:
    """What a comparison needs in order to classify the cases that two runs share."""
    labels: dict[str, list[Labelled]] = {}
    if CLASSIFICATION in info.settings.get("metrics", ()):
        for case_id, attempt in _labels(info, list(cases)).of(results):
            labels.setdefault(case_id, []).append(attempt)
    return labels


def _add_classification(report: Report) -> list[str]:
    attempts = Counter(attempt for _, attempt in _labels(report.run, report.cases).of(report.case_results))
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


def _labels(info: RunInfo, cases: Sequence[TestCase]) -> Labels:
    scorers: list[Any] = info.settings.get("scorers", [])
    return Labels(cases, scorers)
