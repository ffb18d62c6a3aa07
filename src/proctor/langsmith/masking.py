"""What may leave the machine.

The SDK masks runs only. Examples, comments and an experiment's metadata quote the same data, so they go through
the same settings here.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from langsmith import Client

from .._util.errors import ProctorError
from .._util.values import describe_error, plain, to_json
from .private import Hide, masks_of

Data = dict[str, Any]

FIELD_BYTES = 8_000_000
"""A run's inputs and outputs have to fit in one request of 20 MB."""
OMITTED = "proctor_omitted"


def as_object(value: object, key: str = "value") -> Data:
    """A copy of `value` without secrets, as the JSON object that LangSmith wants: under `key`, if it is not one."""
    data = plain(value)
    json = to_json(data if isinstance(data, dict) else {key: data})
    if len(json) > FIELD_BYTES:  # No preview: as cut text it would slip past a mask that works by key.
        return {OMITTED: f"{len(json):,} bytes, too large for LangSmith"}
    return msgspec.json.decode(json, type=Data)


class Mask:
    def __init__(self, client: Client) -> None:
        self._masks = masks_of(client)
        # That hook rewrites whole runs, so there is no telling what it would take out of anything else.
        self._hides_all = self._masks.rewrites_runs
        self._hides_fields = self._hides_all or self._masks.hides_fields
        self.active = self._hides_fields or self._masks.changes_values

    def inputs(self, data: Data) -> Data:
        return self._apply(self._masks.inputs, data)

    def outputs(self, data: Data) -> Data:
        return self._apply(self._masks.outputs, data)

    def metadata(self, data: Data) -> Data:
        return self._apply(self._masks.metadata, data)

    def shows(self, key: str, value: str) -> bool:
        """Whether a run's metadata would keep this entry."""
        return self.metadata({key: value}).get(key) == value

    def allows_quoting(self, inputs: list[Data], outputs: list[Data], metadata: Data, texts: list[str]) -> bool:
        """Whether free text about this data may be sent.

        A mask that works by key cannot be applied to prose, and a pattern misses a value that was cut or reworded.
        So the text goes only if the mask finds nothing, in the data or in the text itself.
        """
        return not self._hides_fields and (
            all(OMITTED not in data and self.inputs(data) == data for data in inputs)
            and all(OMITTED not in data and self.outputs(data) == data for data in outputs)
            and (not metadata or self.metadata(metadata) == metadata)
            and all(self._masks.error(text) == text for text in texts)
        )

    def _apply(self, hide: Hide, data: Data) -> Data:
        if not self.active:
            return data
        try:
            masked = {} if self._hides_all else hide(plain(data))
        except Exception as error:
            raise ProctorError(f"The client's masking function failed: {describe_error(error)}") from error
        return dict(masked) if isinstance(masked, Mapping) else {}
