"""Ctrl-C lands on the main thread. Working on another means that it never cuts a write or a clean-up short."""

import threading
from collections.abc import Callable
from contextvars import copy_context


def run_in_background(work: Callable[[], None], on_interrupt: Callable[[], None]) -> None:
    """Wait for `work`. On Ctrl-C, call `on_interrupt`, wait for `work` to wind down, and raise."""
    finished = threading.Event()
    errors: list[BaseException] = []

    def run() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
        finally:
            finished.set()

    thread = threading.Thread(target=copy_context().run, args=(run,), name="proctor-run", daemon=True)
    try:
        thread.start()
        while not finished.wait(0.2):  # Windows delivers Ctrl-C only between waits.
            pass
    except BaseException:
        on_interrupt()
        while not finished.wait(0.2) and thread.ident:  # Ctrl-C may have come before it was started.
            pass
        raise
    if errors:
        raise errors[0]
