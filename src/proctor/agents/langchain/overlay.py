"""Keeps one attempt's writes out of a store in a database, which is too large to copy and not ours to reset."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore

is_reading_base: ContextVar[bool] = ContextVar("proctor_is_reading_base", default=False)
"""A store's `batch` may call its own `get`, which must not be sent back to the overlay."""


class StandInStore(BaseStore):
    """It has taken the place of a graph's own store, and keeps attempts apart already."""


class Overlay(StandInStore):
    """Reads see `base` as this attempt has changed it. The changes stay in memory."""

    def __init__(self, base: BaseStore) -> None:
        self._base = base
        self._own = InMemoryStore(index=getattr(base, "index_config", None))
        self._written: set[tuple[tuple[str, ...], str]] = set()
        """Deleted items too."""
        self.supports_ttl, self.ttl_config = base.supports_ttl, base.ttl_config

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._base, name)

    def over(self, base: BaseStore) -> "Overlay":
        """The same changes, on another connection."""
        other = copy.copy(self)
        other._base = base
        return other

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        results = []
        for op in ops:
            own, base = self._split(op)
            with _reading_base():
                stored = self._base.batch(base) if base else []
            results.append(self._join(op, self._own.batch(own), stored))
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        results = []
        for op in ops:
            own, base = self._split(op)
            with _reading_base():
                stored = await self._base.abatch(base) if base else []
            results.append(self._join(op, await self._own.abatch(own), stored))
        return results

    def _split(self, op: Op) -> tuple[list[Op], list[Op]]:
        """What to ask of memory, and what of the database."""
        if isinstance(op, PutOp):
            self._written.add((op.namespace, op.key))
            return [op], []
        if isinstance(op, GetOp):
            return ([op], []) if (op.namespace, op.key) in self._written else ([], [op])
        if not self._written:
            return [], [op]
        from_the_start = op._replace(offset=0, limit=op.offset + op.limit + len(self._written))
        return [from_the_start], [from_the_start]

    def _join(self, op: Op, own: list[Any], base: list[Any]) -> Result:
        if not (own and base and isinstance(op, SearchOp | ListNamespacesOp)):
            result: Result = (own or base)[0]
            return result
        if isinstance(op, ListNamespacesOp):
            found = sorted({*own[0], *base[0]})
        else:
            found = own[0] + [item for item in base[0] if (item.namespace, item.key) not in self._written]
            found.sort(key=lambda item: -(item.score or 0.0))
        return found[op.offset : op.offset + op.limit]


@contextlib.contextmanager
def _reading_base() -> Iterator[None]:
    token = is_reading_base.set(True)
    try:
        yield
    finally:
        is_reading_base.reset(token)
