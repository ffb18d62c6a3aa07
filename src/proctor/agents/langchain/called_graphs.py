"""Gives each attempt its own store and cache of nodes in a graph that the agent's own code calls."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..._util.import_hooks import when_imported
from ...tracing.recorder import Recorder, current
from .parts import replaced

if TYPE_CHECKING:
    from .overlay import Overlay

_STORE_METHODS = [a + name for name in ("get", "put", "delete", "search", "list_namespaces") for a in ("", "a")]
"""Not `abatch`, which a store may call from a task of its own, on behalf of any attempt."""


class GraphMemory:
    """What an attempt uses in place of each store and cache, by the original."""

    def __init__(self, recorder: Recorder) -> None:
        self.shares_stores = recorder.has_fixture
        """A fixture may reset a store and read it afterwards, so that has to hold what the agent wrote."""
        self.stores: dict[int, tuple[object, object]] = {}
        """By id. The original is kept so that no other store gets that id."""
        self.stand_ins: dict[int, Callable[[], object]] = {}
        """For the store of a graph that is the agent, which a node may also reach as a global."""
        self.overlays: dict[type, Overlay] = {}
        """By the class of a store in a database, since the agent may connect anew in each turn."""
        self._caches: dict[int, tuple[object, object]] = {}

    def overlay(self, store: Any) -> "Overlay":
        from .overlay import Overlay

        store_class: type = type(store)
        if store_class not in self.overlays:
            redirect_database(store_class)
            self.overlays.setdefault(store_class, Overlay(store))
        return self.overlays[store_class].over(store)

    def fresh(self, graph: Any) -> object:
        """Give this attempt its own view of the graph's store, and return the graph with the attempt's own cache."""
        from langgraph.cache.memory import InMemoryCache
        from langgraph.store.memory import InMemoryStore

        from .overlay import StandInStore
        from .private import copy_of_store

        store, cache = graph.store, graph.cache
        if store is not None and not self.shares_stores and not isinstance(store, StandInStore):
            if not isinstance(store, InMemoryStore):
                graph = replaced(graph, store=self.overlay(store))
            elif id(store) not in self.stores:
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


@functools.cache
def redirect_database(store_class: type) -> None:
    """So that code which holds the store itself sees what the graph wrote, and writes to the same place."""
    from .overlay import is_reading_base

    def redirected(name: str, method: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(method)
        def call_in_attempt(self: object, /, *args: object, **kwargs: object) -> object:
            recorder = current.get()
            if recorder and recorder.owner and not is_reading_base.get():
                memory = recorder.source(GraphMemory)
                if not memory.shares_stores and (id(self) in memory.stand_ins or type(self) in memory.overlays):
                    return getattr(memory.overlay(self), name)(*args, **kwargs)
            return method(self, *args, **kwargs)

        return call_in_attempt

    for name in _STORE_METHODS:
        setattr(store_class, name, redirected(name, getattr(store_class, name)))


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
