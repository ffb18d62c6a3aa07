"""A graph of a LangGraph project."""

from collections.abc import Mapping

from .runnable import LangChainAgent


class ShippedGraph(LangChainAgent):
    """`options` are what its server would put in `configurable`, and `settings` what its project says about it."""

    def __init__(self, graph: object, name: str, options: Mapping[str, object], settings: tuple[str, ...]) -> None:
        super().__init__(graph, config={"configurable": options})
        self.name = name
        self._settings = settings  # A resume compares every attribute.
