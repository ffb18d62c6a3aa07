"""A graph's long-term memory, which is fresh for each attempt so that no case depends on another."""

from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, Op, Result
from langgraph.store.memory import InMemoryStore

from ...tracing.recorder import Recorder, current
from .inputs import is_graph
from .parts import replaced, with_parts
from .private import copy_of_store


class AttemptStore(BaseStore):
    """Stands for the running attempt's own copy of `seed`. Outside an attempt it is `seed` itself."""

    def __init__(self, seed: InMemoryStore) -> None:
        self._seed = seed

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._current(), name)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._current().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._current().abatch(ops)

    def _current(self) -> InMemoryStore:
        recorder = current.get()
        return recorder.source(self._copy_for) if recorder else self._seed

    def _copy_for(self, recorder: Recorder) -> InMemoryStore:
        return copy_of_store(self._seed)


def with_fresh_stores(runnable: Any, default: AttemptStore | None = None) -> Any:
    """A copy of a graph, or of a chain with graphs. `default` is for a graph that was compiled with no store."""

    def with_fresh_store(part: Any) -> Any:
        if not is_graph(part):
            return part
        if part.store is None:
            return replaced(part, store=default or AttemptStore(InMemoryStore()))
        if isinstance(part.store, InMemoryStore):  # Only its owner can reset a database.
            return replaced(part, store=AttemptStore(part.store))
        return part

    return with_parts(runnable, with_fresh_store)
