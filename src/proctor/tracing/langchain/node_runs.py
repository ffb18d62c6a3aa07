"""Tells from LangGraph's metadata which nodes ran side by side, and which run only continues an earlier one."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from ...model.trace import AnySpan, Node

_TASK = "langgraph_checkpoint_ns"
"""It names a task, and stays the same when that is resumed or retried."""


class NodeRuns:
    def __init__(self) -> None:
        self._tasks: dict[int, object] = {}
        self._first_runs: dict[object, int] = {}
        self._steps: dict[tuple[UUID | None, object], Node] = {}

    def is_part_of(self, parent: AnySpan | None, metadata: Mapping[str, Any]) -> bool:
        """Whether a run is a runnable inside the node of its name, and not a subgraph's node of the same name."""
        is_same_name = isinstance(parent, Node) and parent.name == metadata["langgraph_node"]
        return bool(parent and is_same_name and self._tasks.get(parent.id) == metadata.get(_TASK))

    def place(self, node: Node, graph_run: UUID | None, metadata: Mapping[str, Any], *, is_called: bool) -> None:
        """`is_called` for a task that code calls. Those all have one step, so only their overlap shows anything."""
        task = self._tasks[node.id] = metadata.get(_TASK)
        if task and (first := self._first_runs.setdefault(task, node.id)) != node.id:
            node.continues = first
        step = graph_run, metadata.get("langgraph_step")
        leader = self._steps.get(step)
        if leader is None or (is_called and leader.end_ms is not None):
            self._steps[step] = node
        else:
            node.beside = leader.id if leader.continues is None else leader.continues
