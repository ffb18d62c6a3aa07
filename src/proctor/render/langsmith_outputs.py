"""An attempt's `outputs` in LangSmith's sense: what a push uploads, and what an evaluator gets."""

from collections.abc import Mapping
from typing import Any

from .langsmith_runs import Data


class Outputs(dict[str, Any]):
    """A graph has two outputs: its whole state, and the answer in it. This lists one, and finds the keys of both."""

    def __init__(self, listed: Data, other: Data) -> None:
        super().__init__(listed)
        self._other = other

    def __missing__(self, key: str) -> Any:
        return self._other[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._other

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def lists_whole(answer: Data, given: object, reference: Mapping[str, object]) -> bool:
    """True for a case that `evaluate` could run, as there, unless its reference has the answer's own shape."""
    return isinstance(given, Mapping) and reference.keys() != answer.keys()
