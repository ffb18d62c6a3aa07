"""Puts the values that an attempt has kept into its trace."""

from collections.abc import Sequence
from copy import copy

from msgspec.structs import replace

from ...model.shared_values import TEXT, ValueTable
from ...model.trace import Trace
from ..recorder import Recorder


def value_table(recorder: Recorder) -> ValueTable:
    """The attempt's one table. Hold the recorder's lock while using it."""
    return recorder.source(_new_table)


def with_values(trace: Trace, recorder: Recorder, outputs: Sequence[object]) -> Trace:
    """`outputs` are each turn's whole output, packed, or None where the answer is all of it."""
    with recorder.lock:
        entries = list(value_table(recorder).entries)
        kept = recorder.runnables
        runnables = None if kept is None and recorder.has_chains else tuple(map(copy, kept or ()))
    places = _places_of_texts(trace) if str in map(type, entries) else {}
    values = tuple(places.get(entry, entry) if type(entry) is str else entry for entry in entries)
    return replace(trace, values=values, outputs=tuple(outputs), runnables=runnables)


def _new_table(recorder: Recorder) -> ValueTable:
    return ValueTable()


def _places_of_texts(trace: Trace) -> dict[str, object]:
    """Most of a state's text is in the model calls already."""
    places: dict[str, object] = {}
    for call in trace.model_calls:
        for position, message in enumerate([call.output, *call.messages], -1):
            text = message and message.get("content")
            if isinstance(text, str):
                places[text] = {TEXT: [call.id, position]}
    return places
