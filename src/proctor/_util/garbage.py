"""Keeps the garbage collector from walking everything that was imported, again and again, as results pile up."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def older_objects_frozen() -> Iterator[None]:
    """With LangChain loaded, one full collection takes as long as tracing a hundred cases."""
    if gc.get_freeze_count():  # The application has frozen its own, or another run is going on.
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
