"""A graph's long-term memory, which is fresh for each attempt so that no case depends on another."""

from collections.abc import Callable, Iterable
from typing import Any

from langgraph.store.base import BaseStore, Op, Result
from langgraph.store.memory import InMemoryStore

from ...tracing.recorder import Recorder, current
from .called_graphs import GraphMemory, redirect_database
from .overlay import StandInStore
from .parts import is_graph, parts_of, replaced, with_parts
from .private import copy_of_store


class AttemptStore(StandInStore):
    """Stands for the running attempt's own copy or overlay of `seed`. Outside an attempt it is `seed` itself."""

    def __init__(self, seed: BaseStore) -> None:
        self.seed = seed
        if not isinstance(seed, InMemoryStore):
            redirect_database(type(seed))
        self.supports_ttl, self.ttl_config = seed.supports_ttl, seed.ttl_config

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.for_attempt(), name)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self.for_attempt().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self.for_attempt().abatch(ops)

    def for_attempt(self) -> BaseStore:
        recorder = current.get()
        return recorder.source(self._copy_for) if recorder else self.seed

    def _copy_for(self, recorder: Recorder) -> BaseStore:
        if isinstance(self.seed, InMemoryStore):
            return copy_of_store(self.seed)
        # A fixture may reset a database and read it afterwards, so that has to hold what the agent wrote.
        return self.seed if recorder.has_fixture else recorder.source(GraphMemory).overlay(self.seed)


def stand_ins(runnable: Any) -> dict[int, Callable[[], object]]:
    """By the id of each store that `with_fresh_stores` replaced, a function that gives the attempt's copy of it."""
    stores = [part.store for part in parts_of(runnable) if is_graph(part) and isinstance(part.store, AttemptStore)]
    return {id(store.seed): store.for_attempt for store in stores}


def with_fresh_stores(runnable: Any, default: AttemptStore | None = None) -> Any:
    """A copy of a graph, or of a chain with graphs. `default` is for a graph that was compiled with no store."""

    def with_fresh_store(part: Any) -> Any:
        if not is_graph(part):
            return part
        if part.store is None:
            return replaced(part, store=default or AttemptStore(InMemoryStore()))
        return part if isinstance(part.store, AttemptStore) else replaced(part, store=AttemptStore(part.store))

    return with_parts(runnable, with_fresh_store)
