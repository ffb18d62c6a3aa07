"""Keeps one attempt's writes out of a store in a database, which is too large to copy and not ours to reset."""

from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, Result, SearchOp
from langgraph.store.memory import InMemoryStore


class Overlay(BaseStore):
    """Reads see `base` as this attempt has changed it. The changes stay in memory."""

    def __init__(self, base: BaseStore) -> None:
        self._base = base
        self._own = InMemoryStore(index=getattr(base, "index_config", None))
        self._written: set[tuple[tuple[str, ...], str]] = set()
        """Deleted items too."""
        self.supports_ttl, self.ttl_config = base.supports_ttl, base.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        results = []
        for op in ops:
            own, base = self._split(op)
            results.append(self._join(op, self._own.batch(own), self._base.batch(base) if base else []))
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        results = []
        for op in ops:
            own, base = self._split(op)
            results.append(self._join(op, await self._own.abatch(own), await self._base.abatch(base) if base else []))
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
