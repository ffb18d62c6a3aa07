"""Everything that relies on LangGraph's internals. tests/test_private_names.py fails when one of them moves."""

from copy import copy, deepcopy

from langgraph.cache.memory import InMemoryCache
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore


def copy_of_store(store: InMemoryStore) -> InMemoryStore:
    """With its vectors, since putting the items into another store would pay to embed them again."""
    other = copy(store)
    other._data = deepcopy(store._data)
    other._vectors = deepcopy(store._vectors)
    return other


def fresh_cache() -> dict[str, object]:
    """The `configurable` that gives a run an empty cache of nodes. Unlike `compile`, it also reaches subgraphs."""
    return {"__pregel_cache": InMemoryCache()}


def server_runtime(store: BaseStore) -> object:
    """What LangGraph's server gives a graph factory when it is about to run the graph."""
    from langgraph_sdk.runtime import _ExecutionRuntime

    return _ExecutionRuntime(access_context="threads.create_run", user=None, store=store, context=None)
