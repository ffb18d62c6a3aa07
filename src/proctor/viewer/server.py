"""Puts the app on a port of the loopback interface."""

import contextlib
import os
import socket
import threading
import time
import webbrowser

import uvicorn

from .._util.errors import ProctorError
from ..render import html
from .app import create_app
from .runs_folder import RunsFolder

USUAL_PORT = 7357


def listen(port: int | None) -> socket.socket:
    """With no `port`, the usual one if it is free, so that bookmarks and the chosen theme last."""
    if port is None:
        with contextlib.suppress(ProctorError):
            return listen(USUAL_PORT)
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise ProctorError(f"Cannot listen on port {port}: {why}. Choose another --port, or leave it out.") from None
    # Connections inherit this. Without it, each response's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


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
    )
    return uvicorn.Server(config)


def serve(runs: RunsFolder, listener: socket.socket) -> None:
    """Until Ctrl-C, which is how it is meant to end."""
    server = create_server(runs)
    # A daemon, as its workers then are, so that one which is reading a large run does not hold up the exit.
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    html.templates().get_template("page.html")  # Compiled while the browser starts, and not while a run is awaited.
    with contextlib.suppress(KeyboardInterrupt):
        while thread.is_alive():
            time.sleep(0.2)
        raise ProctorError("The viewer's server has stopped. Start it again.")
    server.should_exit = True
    thread.join(1)
