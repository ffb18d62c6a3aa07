"""A run's metrics are checked before it starts, and measured when it ends."""

import functools
from collections.abc import Sequence

from .._util.errors import ProctorError, unknown
from .._util.imports import add_import_paths
from ..config.suite import Suite
from ..engine.spec import RunSpec
from ..model.case import TestCase
from ..model.metrics import BY_LABEL, CLASSIFICATION, OVERALL, Measurement
from ..model.result import CaseResult
from ..scorers.labels import Labels
from ..scorers.returns import unused_name
from .metrics import AMBIGUOUS, metric_name
from .own_metrics import OwnMetric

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
            if name in built_in and floor <= 0:
                raise ProctorError(f"min_metrics: {name} is {floor:g}, which every run reaches. Raise it.")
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
                measured[name] = AMBIGUOUS if name in measured else measurement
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


def _nearest(name: str, names: list[str]) -> list[str]:
    """There are three for each label, and there may be thousands of labels."""
    from difflib import get_close_matches

    return names if len(names) <= _MOST_NAMES else get_close_matches(name, names, _MOST_NAMES, cutoff=0)
