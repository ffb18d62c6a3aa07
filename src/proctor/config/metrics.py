"""A metric as a suite names it: `classification`, a reference to a function, or in Python the function itself."""

import inspect
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from .._util.classes import placeholder_for
from .._util.errors import ProctorError, unknown
from .._util.imports import reference_to
from .._util.values import show
from ..model.metrics import CLASSIFICATION
from .base import NOT_BOOL
from .references import Reference


def _check(metric: object) -> object:
    if not isinstance(metric, str):
        if not callable(metric):
            raise ProctorError(f"A metric is {CLASSIFICATION}, a function, or module:function, not {show(metric, 60)}.")
    elif metric != CLASSIFICATION and ":" not in metric and not metric.startswith("<"):
        raise unknown("metric", metric, [CLASSIFICATION, "module:function"])
    return metric


def stored_metric(metric: object) -> str:
    """By its file, which any process can find. One that cannot be imported is stored as `<its name>`."""
    if isinstance(metric, str):
        return metric
    if not (inspect.isfunction(metric) and (reference := reference_to(metric))):
        return placeholder_for(metric)
    file = getattr(inspect.getmodule(metric), "__file__", None) or ""
    return f"{file}:{metric.__qualname__}" if file.endswith(".py") else reference


_SCHEMA = {"anyOf": [{"const": CLASSIFICATION}, {"type": "string", "pattern": ":"}]}
Metric = Annotated[Reference, AfterValidator(_check), WithJsonSchema(_SCHEMA)]
Floor = Annotated[float, Field(allow_inf_nan=False), NOT_BOOL]
