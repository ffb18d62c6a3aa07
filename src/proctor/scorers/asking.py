"""Sends a record of an agent's work to a judge model, with retries."""

import json
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from .._util.classes import class_names
from .._util.failures import Failure, classify
from .._util.values import as_text
from ..model.answers import extract_answer

_TRIES = 3
_REJECTED = (400, 422)
replays_format_1: ContextVar[bool] = ContextVar("replays_format_1", default=False)
"""Set where the recording is from Proctor 0.1, so that a judge asks as it did then and its requests still match."""


async def ask(model: Any, instructions: str, record: Mapping[str, object], schema: Mapping[str, object] | None) -> str:
    """The reply as text, even one that follows `schema`: either kind may quote a verdict."""
    material = json.dumps(record, ensure_ascii=False, indent=1).encode(errors="backslashreplace").decode()
    messages = [("system", instructions), ("user", material)]
    if schema and (structured := _structured(model, schema)):
        try:
            return as_text(extract_answer((await _invoke(structured, messages))["raw"]))
        except Exception as error:
            if getattr(error, "status_code", None) not in _REJECTED:  # A gateway may lack what its model has.
                raise
    return as_text(extract_answer(await _invoke(model, messages)))


def _structured(model: Any, schema: Mapping[str, object]) -> object:
    if replays_format_1.get() or "BaseChatModel" not in class_names(model):
        return None
    if not (getattr(model, "profile", None) or {}).get("structured_output"):
        return None
    try:
        return model.with_structured_output(schema, method="json_schema", include_raw=True)
    except (NotImplementedError, TypeError, ValueError):
        return None


async def _invoke(model: Any, messages: list[tuple[str, str]]) -> Any:
    import tenacity

    def transient_failure(state: tenacity.RetryCallState) -> Failure | None:
        error = state.outcome and state.outcome.exception()
        failure = classify(error) if error else None
        return failure if failure and failure.is_transient else None

    def wait(state: tenacity.RetryCallState) -> float:
        failure = transient_failure(state)
        return failure.back_off(state.attempt_number) if failure else 0.0

    retrying = tenacity.AsyncRetrying(
        retry=lambda state: transient_failure(state) is not None,
        wait=wait,
        stop=tenacity.stop_after_attempt(_TRIES),
        reraise=True,
    )
    return await retrying(model.ainvoke, messages)
