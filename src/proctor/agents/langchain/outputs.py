"""What a graph's schemas say about its output, before it has run."""

from collections.abc import Collection
from typing import Any

from ..._util.classes import class_names
from ...model.states import Fields, likely_answers
from .parts import fields_of, unbound


def adds_to_input(runnable: Any) -> bool:
    """Whether it is a chain that returns its input, with what it has made of it under further keys."""
    while "RunnableSequence" in class_names(runnable):
        runnable = unbound(runnable.last)
    return "RunnableAssign" in class_names(runnable) or {"Chain", "Runnable"} <= class_names(runnable)


class OutputShape:
    """`graph` is None for a runnable that is no graph. Nothing is known about that, or about an entrypoint."""

    def __init__(self, graph: Any) -> None:
        builder = getattr(graph, "builder", None)
        types = fields_of(builder.output_schema) if builder else {}
        self.keys = list(types)
        self.is_state = builder is not None and builder.output_schema is builder.state_schema
        """False if its author has said what the output is. That is then a structured answer."""
        self._documents = [name for name, kind in types.items() if "documents.base.Document" in str(kind)]

    def possible_answers(self, given: Collection[str]) -> Fields:
        """The fields that the answer may be in, when these are the keys of the input."""
        if not self.is_state or "messages" in self.keys or "structured_response" in self.keys:
            return ()
        filled = tuple(name for name in self.keys if name not in self._documents)
        answers = likely_answers(filled)
        if len(answers) == 1:  # It may also be given, as an empty text.
            return answers
        return likely_answers(tuple(name for name in filled if name not in given))
