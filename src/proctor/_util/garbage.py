"""Keeps the garbage collector from walking everything that was imported, again and again, as results pile up."""

import contextlib
import gc
import sys
from collections.abc import Iterator

_blocks_in_use: int | None = None
"""After the last collection that was made here, or at the first run."""


@contextlib.contextmanager
def older_objects_frozen() -> Iterator[None]:
    """With LangChain loaded, one full collection takes as long as tracing a hundred cases."""
    if gc.get_freeze_count():  # The application has frozen its own, or another run is going on.
        yield
        return
    _collect_if_due()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _collect_if_due() -> None:
    """Freezing resets the counts by which Python decides that, so run after run would never be collected."""
    global _blocks_in_use
    if _blocks_in_use is None:
        _blocks_in_use = sys.getallocatedblocks()
    elif gc.isenabled() and sys.getallocatedblocks() > 1.25 * _blocks_in_use:
        gc.collect()
        _blocks_in_use = sys.getallocatedblocks()
