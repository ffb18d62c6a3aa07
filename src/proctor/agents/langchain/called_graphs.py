"""Gives each attempt its own store and cache of nodes in a graph that the agent's own code calls."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..._util.import_hooks import when_imported
from ...tracing.recorder import Recorder, current
from .parts import replaced


class GraphMemory:
    """What an attempt uses in place of each store and cache, by the original."""

    def __init__(self, recorder: Recorder) -> None:
        self.shares_stores = recorder.has_fixture
        """A fixture may reset a store and read it afterwards, so that has to hold what the agent wrote."""
        self.stores: dict[int, tuple[object, object]] = {}
        """By id. The original is kept so that no other store gets that id."""
        self.stand_ins: dict[int, Callable[[], object]] = {}
        """For the store of a graph that is the agent, which a node may also reach as a global."""
        self._caches: dict[int, tuple[object, object]] = {}

    def fresh(self, graph: Any) -> object:
        """Copy the graph's store for this attempt, and return the graph with the attempt's own cache."""
        from langgraph.cache.memory import InMemoryCache
        from langgraph.store.memory import InMemoryStore

        from .private import copy_of_store

        store, cache = graph.store, graph.cache
        if isinstance(store, InMemoryStore) and not self.shares_stores and id(store) not in self.stores:
            self.stores.setdefault(id(store), (store, copy_of_store(store)))
        if cache is None:
            return graph
        _, own_cache = self._caches.setdefault(id(cache), (cache, InMemoryCache(serde=cache.serde)))
        return replaced(graph, cache=own_cache)


@functools.cache
def install() -> None:
    when_imported("langgraph.pregel.main", _wrap_graphs)
    when_imported("langgraph.store.memory", _wrap_stores)


def _wrap_graphs(module: ModuleType) -> None:
    """`invoke`, `batch` and their async forms all end in these two."""
    for name in ("stream", "astream"):
        setattr(module.Pregel, name, _called_on(_graph_to_run, getattr(module.Pregel, name)))


def _wrap_stores(module: ModuleType) -> None:
    """The store is redirected, and not replaced in the graph, so that the caller can read what the graph wrote."""
    for name in ("batch", "abatch"):
        setattr(module.InMemoryStore, name, _called_on(_store_to_use, getattr(module.InMemoryStore, name)))


def _called_on(choose: Callable[[Any, Recorder], object], method: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(method)
    def call_in_attempt(self: object, /, *args: object, **kwargs: object) -> object:
        recorder = current.get()
        if recorder and recorder.owner:  # Not while the agent loads, when it may be filling its store.
            self = choose(self, recorder)
        return method(self, *args, **kwargs)

    return call_in_attempt


def _graph_to_run(graph: Any, recorder: Recorder) -> object:
    return recorder.source(GraphMemory).fresh(graph)


def _store_to_use(store: object, recorder: Recorder) -> object:
    memory = recorder.source(GraphMemory)
    if (stand_in := memory.stand_ins.get(id(store))) and not memory.shares_stores:
        return stand_in()
    _, own_store = memory.stores.get(id(store), (store, store))
    return own_store
