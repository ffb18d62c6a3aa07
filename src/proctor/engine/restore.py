"""Makes a stored answer ready to be scored again."""

import contextlib
import dataclasses
import functools
import json
from copy import copy
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .._util.imports import import_object
from ..model.case import TestCase
from ..model.result import NOTHING, CaseResult
from ..model.trace import ModelCall
from ..tracing.pricing.prices import NO_PRICE, Prices, add_fee
from .tool_rules import judge_stopped
from .verdict import add_trace

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def restore(stored: CaseResult, case: TestCase, prices: Prices | None) -> CaseResult:
    """`prices` are given for a rescore, which prices it anew. A run that scores its own answer again gives none."""
    result = replace(stored, category=case.category, actual_output=_rebuild(stored.actual_output, stored.output_type))
    if not result.answered:
        result = judge_stopped(result, case)
    if prices is None:
        return result
    spans = tuple(map(copy, stored.trace.spans))
    calls = [span for span in spans if isinstance(span, ModelCall)]
    for call in calls:
        call.lacks_fees = False
        prices.price(call)
    by_id = {call.id: call for call in calls}
    for tool in stored.trace.tool_calls:
        if tool.provider_side and tool.requested_by in by_id:
            add_fee(by_id[tool.requested_by], tool)
    if calls:
        all_priced = all(call.cost_usd is not None for call in calls)
        notes = tuple(note for note in stored.trace.notes if not (all_priced and note.startswith(NO_PRICE)))
        add_trace(result, replace(stored.trace, spans=spans, notes=notes))
        wasted, result.retry_spend = result.retry_spend, NOTHING
        result.add_waste(wasted)
    result.judge_spend = NOTHING
    result.reads = ()
    result.rescored = True
    return result


def _rebuild(data: object, output_type: str | None) -> object:
    """The object that the agent returned, if its class can be imported; otherwise its plain data."""
    if output_type:
        with contextlib.suppress(Exception):
            kind = import_object(output_type, "class of the answer")
            if isinstance(kind, type) and (hasattr(kind, "model_fields") or dataclasses.is_dataclass(kind)):
                return _adapter(kind).validate_json(json.dumps(data), by_name=True)
    return data


@functools.cache
def _adapter(kind: type) -> "TypeAdapter[object]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
