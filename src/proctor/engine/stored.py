"""Makes a stored answer ready to be scored again."""

import contextlib
import functools
import json
import sys
from copy import copy
from typing import Any

from msgspec.structs import replace

from ..model.result import NOTHING, CaseResult
from ..model.trace import ModelCall
from ..pricing import NO_PRICE, Prices
from .verdict import measure


def restore(stored: CaseResult, prices: Prices | None) -> CaseResult:
    """With `prices` it starts a new run, and is priced anew; without, it stays a part of its own."""
    draft = replace(stored, actual_output=_rebuild(stored.actual_output, stored.output_type))
    if prices is None:
        return draft
    spans = tuple(map(copy, stored.trace.spans))
    calls = [span for span in spans if isinstance(span, ModelCall)]
    for call in calls:
        prices.price(call)
    if calls:
        all_priced = all(call.cost_usd is not None for call in calls)
        notes = tuple(note for note in stored.trace.notes if not (all_priced and note.startswith(NO_PRICE)))
        measure(draft, replace(stored.trace, spans=spans, notes=notes))
        wasted, draft.retry_spend = draft.retry_spend, NOTHING
        draft.add_waste(wasted)
    draft.judge_spend, draft.rescored = NOTHING, True
    return draft


def _rebuild(data: Any, output_type: str | None) -> Any:
    """The object that the agent returned, if its class can be imported; otherwise its plain data."""
    if output_type:
        module, _, name = output_type.partition(":")
        with contextlib.suppress(Exception):
            __import__(module)
            kind: Any = functools.reduce(getattr, name.split("."), sys.modules[module])
            if hasattr(kind, "model_fields") or hasattr(kind, "__dataclass_fields__"):
                return _adapter(kind).validate_json(json.dumps(data), by_name=True)
    return data


@functools.cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
