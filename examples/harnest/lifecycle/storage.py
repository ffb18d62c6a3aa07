"""The example keeps nothing after it stops."""

from harnest import lifecycle
from harnest.checkpoint import MemoryStore
from harnest.session import InMemorySessionStore


@lifecycle.storage.sessions
def sessions_in_memory():
    return InMemorySessionStore()


@lifecycle.storage.checkpoints
def checkpoints_in_memory():
    return MemoryStore()
