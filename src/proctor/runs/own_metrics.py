"""A function of the user's as a metric: what it is given, and what it may return."""

import contextlib
import inspect
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from msgspec import UNSET

from .._util.errors import ProctorError
from .._util.imports import describe_failure, import_object
from .._util.values import as_text, plain, show
from ..analysis.metric_changes import groups_of
from ..engine.spec import RunSpec
from ..model.case import TestCase
from ..model.metrics import Measurement
from ..model.result import CaseResult
from ..scorers import evaluators
from ..scorers.evidence import Evidence
from ..scorers.feedback import is_result, results_in
from ..tracing.ambient import langsmith_disabled

_PARAMETERS: dict[str, Callable[[Evidence], object]] = {
    "results": attrgetter("result"),
    "cases": attrgetter("case"),
    "actual": attrgetter("answer"),
    "expected": lambda evidence: next(iter(evidence.case.right_answers), None),
    # Those of LangSmith's summary evaluators.
    "inputs": evaluators.inputs,
    "outputs": evaluators.outputs,
    "reference_outputs": lambda evidence: {} if (found := evaluators.reference_outputs(evidence)) is UNSET else found,
    "runs": evaluators.run,
    "examples": evaluators.example,
}
"""Each is a list, with an item for each attempt."""
_Columns = dict[str, list[object]]


class OwnMetric:
    def __init__(self, metric: object, name: str) -> None:
        function = import_object(metric, "metric") if isinstance(metric, str) else metric
        if not callable(function) or isinstance(function, type):
            raise ProctorError(f"The metric {name} must be a function, not {show(function, 60)}.")
        self.name = name
        self._function = function
        self._signature = inspect.signature(function)
        self._sources = self._bind()

    def may_return(self, name: str, known: Sequence[str]) -> bool:
        """A function may name its figures as it likes, so only its annotation or a slip of one letter rules one out."""
        from rapidfuzz.distance import OSA

        if self._signature.return_annotation in (float, int, "float", "int"):
            return False
        with contextlib.suppress(OSError, TypeError):
            if name in inspect.getsource(self._function):
                return True
        long_names = (each for each in known if len(each) > 4 and not name.startswith(each))
        return not any(OSA.distance(name, each, score_cutoff=1) <= 1 for each in long_names)

    def measure(self, results: list[CaseResult], cases: Sequence[TestCase], spec: RunSpec) -> dict[str, Measurement]:
        """On a thread of its own, which is abandoned after the scorers' timeout."""
        timeout = spec.helper_timeout
        deadline = time.monotonic() + (timeout or math.inf)
        too_slow = Measurement(error=f"it did not finish within {timeout or 0:g} s. Raise scorer_timeout")
        stages = [{self.name: too_slow}]  # Each improves on the one before. The last at the deadline is returned.

        def work() -> None:
            try:
                columns = self._columns(results, cases)
                stages.append(self._call(columns))
            except BaseException as error:
                stages.append({self.name: Measurement(error=describe_failure(error))})
            else:
                with contextlib.suppress(BaseException):  # The value stands, and a comparison has no interval.
                    stages.append(self._with_jackknife(stages[-1], columns, results, deadline))

        thread = threading.Thread(target=work, name="proctor-metric", daemon=True)
        with contextlib.nullcontext() if spec.ambient_tracing else langsmith_disabled():
            thread.start()
            thread.join(timeout)
        return stages[-1]

    def _bind(self) -> dict[str, str]:
        """By parameter, what it gets. A single one with another name gets the results."""
        parameters = self._signature.parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        required = [each.name for each in named if each.default is each.empty]
        sources = {each.name: each.name for each in named if each.name in _PARAMETERS}
        unknown = [name for name in required if name not in sources]
        if len(required) == len(unknown) == 1:
            return sources | {unknown[0]: "results"}
        if unknown or not sources:
            raise ProctorError(
                f"The metric {self.name}{self._signature} asks for {', '.join(unknown) or 'nothing'}. "
                f"Its parameters may be: {', '.join(_PARAMETERS)}."
            )
        return sources

    def _columns(self, results: list[CaseResult], cases: Sequence[TestCase]) -> _Columns:
        by_id = {case.case_id: case for case in cases}
        evidence = [Evidence.of(result, by_id[result.case_id]) for result in results]
        return {name: list(map(_PARAMETERS[source], evidence)) for name, source in self._sources.items()}

    def _call(self, columns: _Columns) -> dict[str, Measurement]:
        arguments = self._signature.bind_partial()
        arguments.arguments.update({name: list(column) for name, column in columns.items()})
        returned = self._function(*arguments.args, **arguments.kwargs)
        if inspect.iscoroutine(returned):
            import asyncio

            returned = asyncio.run(returned)
        return {name: _measurement(value) for name, value in self._by_name(returned).items()}

    def _by_name(self, returned: object) -> Mapping[str, object]:
        if isinstance(returned, Mapping) and returned and not _is_feedback(returned):
            return {as_text(name): value for name, value in returned.items()}
        feedback = None if isinstance(returned, str) else results_in(returned)
        if feedback and all(map(is_result, feedback)):
            return {as_text(each.get("key") or self.name): each.get("score") for each in feedback}
        return {self.name: returned}

    def _with_jackknife(
        self, whole: dict[str, Measurement], columns: _Columns, results: list[CaseResult], deadline: float
    ) -> dict[str, Measurement]:
        """Measure again with each group of cases left out in turn. A comparison makes its interval from those."""
        group_of = groups_of(result.case_id for result in results)
        groups = [group_of[result.case_id] for result in results]
        parts = []
        for group in sorted(set(groups)):
            if len(group_of) < 2 or time.monotonic() > deadline:
                return whole
            kept = [index for index, each in enumerate(groups) if each != group]
            parts.append(self._call({name: [column[index] for index in kept] for name, column in columns.items()}))
        measured = dict(whole)
        for name, measurement in whole.items():
            values = [value for part in parts if name in part and (value := part[name].value) is not None]
            if measurement.value is not None and len(values) == len(parts):
                measured[name] = Measurement(measurement.value, left_out=values)
        return measured


def _is_feedback(returned: Mapping[object, object]) -> bool:
    """LangSmith's form, as against figures by name, one of which may well be called score."""
    if "score" in returned:
        return "key" in returned or returned.keys() <= {"score", "comment"}
    return isinstance(returned.get("results"), list)


def _measurement(returned: object) -> Measurement:
    value = float(returned) if hasattr(returned, "as_integer_ratio") else plain(returned)  # type: ignore[arg-type]
    if isinstance(value, int | float) and math.isfinite(value):
        return Measurement(float(value))
    return Measurement(error=f"it returned {show(returned, 80)}, and a metric is a finite number or a mapping of them")
