"""The fixture of the attempt that the calling code belongs to."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from msgspec import UNSET

from .._util.errors import ProctorError

fixture_in_use: ContextVar[object] = ContextVar("proctor_fixture", default=UNSET)


def current_fixture() -> Any:
    """The fixture of the attempt in progress, for an agent, a tool or a scorer."""
    fixture = fixture_in_use.get()
    if fixture is UNSET:
        raise ProctorError(
            "There is no fixture here. Give the suite or the case a `fixture`. A thread that your own code starts "
            "sees it only if it runs in a copy of its caller's context: contextvars.copy_context().run(function)."
        )
    return fixture


@contextlib.contextmanager
def using_fixture(fixture: object) -> Iterator[None]:
    """For users' code that an adapter calls directly, and not through its session."""
    token = fixture_in_use.set(fixture)
    try:
        yield
    finally:
        fixture_in_use.reset(token)
