"""Counts the requests to models that a piece of code makes."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar


class RequestCount:
    count = 0


_tallies: ContextVar[tuple[RequestCount, ...]] = ContextVar("proctor_tallies", default=())


@contextlib.contextmanager
def counting() -> Iterator[RequestCount]:
    """Count the requests to models that are made within this, also by the tasks and threads that it starts."""
    tally, outer = RequestCount(), _tallies.get()
    _tallies.set((*outer, tally))
    try:
        yield tally
    finally:
        _tallies.set(outer)


def count_request() -> None:
    for tally in _tallies.get():
        tally.count += 1
