"""Everything that relies on httpx's and Starlette's internals. tests/test_private_names.py fails when they move."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator

App = Callable[[object, object, object], Awaitable[None]]
"""An ASGI application."""


@contextlib.contextmanager
def app_wrapped(client: object, wrap: Callable[[App], App]) -> Iterator[None]:
    """Within this, Starlette's TestClient serves `wrap(app)`. Any other client is left alone."""
    transport = getattr(client, "_transport", None)
    if transport is None or not hasattr(transport, "app"):
        yield
        return
    app = transport.app
    transport.app = wrap(app)
    try:
        yield
    finally:
        transport.app = app
