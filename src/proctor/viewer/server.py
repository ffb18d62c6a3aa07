"""Puts the app on a port of the loopback interface."""

import contextlib
import os
import socket
import threading
import webbrowser

import uvicorn

from .._util.errors import ProctorError
from .app import create_app
from .runs_folder import RunsFolder

USUAL_PORT = 7357


def listen(port: int | None) -> socket.socket:
    """With no `port`, the usual one if it is free, so that bookmarks and the chosen theme last."""
    if port is None:
        with contextlib.suppress(ProctorError):
            return listen(USUAL_PORT)
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise ProctorError(f"Cannot listen on port {port}: {why}. Choose another --port, or leave it out.") from None


def open_browser(url: str) -> None:
    """On a thread, since some browsers return only when they are closed."""
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def create_server(runs: RunsFolder) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(runs),
        log_level="critical",  # An error is shown in the page that it struck.
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)


def serve(runs: RunsFolder, listener: socket.socket) -> None:
    """Until Ctrl-C, which is how it is meant to end."""
    with contextlib.suppress(KeyboardInterrupt):
        create_server(runs).run([listener])
