"""Scores an answer that is JSON, or a structured object."""

import json
import re
from typing import Any

from msgspec import UNSET

from .._util.differences import expected_and_got
from .._util.errors import ProctorError
from .._util.imports import import_object
from .._util.values import plain, show
from ..model.answers import expected_answer
from ..model.result import Score
from .base import PASS, Scorer, check_flag, fail, reads_answer, same

_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)


class JsonScorer(Scorer):
    """The answer must be JSON, fit the pydantic `model` if there is one, and equal the expected value if there is one.

    With `subset`, objects may hold more keys than are expected, at any depth.
    """

    name = "json"

    def __init__(self, model: object = None, subset: bool = False) -> None:
        self.model: Any = import_object(model, "pydantic model") if isinstance(model, str) else model
        if self.model is not None and not hasattr(self.model, "model_validate_json"):
            raise ProctorError(f"The json scorer's model must be a pydantic model class, not {model!r}.")
        self.subset = check_flag("subset", subset)

    @property
    def instant(self) -> bool:  # type: ignore[override]
        """A model's validators are the user's code, and may do anything."""
        return self.model is None

    @reads_answer
    def __call__(self, actual: object, expected: object = UNSET, whole_output: object = UNSET) -> Score:
        if isinstance(expected, dict) and whole_output is not actual and same(plain(whole_output), plain(expected)):
            actual = whole_output  # The expected value is the whole message or state.
        elif isinstance(actual, str) and isinstance(expected, dict) and not _is_conversation(actual):
            expected = expected_answer(expected)
        if actual is None and expected is UNSET:  # It could be read as JSON's null.
            return fail("the agent returned nothing")
        data = plain(actual)
        try:
            got = _parse(data)
        except ValueError as error:
            return fail(f"not JSON ({error}): {show(data)}")
        if self.model is not None and not isinstance(actual, self.model) and (reason := self._validation_error(got)):
            return fail(reason)
        if expected is UNSET:
            return PASS
        try:
            want = _parse(plain(expected))
        except ValueError:
            want = plain(expected)
        difference = self._difference("$", got, want)
        return fail(difference) if difference else PASS

    def _validation_error(self, data: object) -> str | None:
        from pydantic import ValidationError

        try:
            self.model.model_validate_json(json.dumps(data))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc'])) or '$'}: {fault['msg']}" for fault in error.errors()[:5])
            return f"not a valid {self.model.__name__}: {'; '.join(faults)}"
        return None

    def _difference(self, path: str, got: object, want: object) -> str | None:
        if isinstance(got, dict) and isinstance(want, dict):
            if missing := [key for key in want if key not in got]:
                return f"{path} lacks the keys {show(missing)}"
            if not self.subset and (extra := [key for key in got if key not in want]):
                return f"{path} has the unexpected keys {show(extra)}"
            parts = [(f"{path}.{key}", got[key], item) for key, item in want.items()]
        elif isinstance(got, list) and isinstance(want, list):
            if len(got) != len(want):
                return f"{path} has {len(got)} items, and {len(want)} were expected"
            parts = [(f"{path}[{index}]", got[index], item) for index, item in enumerate(want)]
        else:
            return None if same(got, want) else f"at {path}, {expected_and_got(want, got)}"
        return next(filter(None, (self._difference(*part) for part in parts)), None)


def _is_conversation(text: str) -> bool:
    """The agent was asked to write messages as JSON, so the reference is the answer itself."""
    try:
        data = _parse(text)
    except ValueError:
        return False
    return isinstance(data, dict) and "messages" in data


def _parse(data: object) -> object:
    if not isinstance(data, str):
        return data
    fenced = None if data.lstrip().startswith(("{", "[", '"')) else _FENCED.search(data)
    try:
        return plain(json.loads(fenced[1] if fenced else data, parse_constant=_refuse))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
