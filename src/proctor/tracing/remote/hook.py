"""Has every RemoteGraph that an agent uses stream through a client that follows the run."""

import functools
from collections.abc import AsyncIterator, Iterator
from copy import copy
from types import ModuleType, SimpleNamespace
from typing import Any

from ..._util.import_hooks import when_imported
from ..recorder import current

REMOTE_MODULE = "langgraph.pregel.remote"


def install() -> None:
    when_imported(REMOTE_MODULE, _patch)


def _patch(module: ModuleType) -> None:
    """`invoke`, `batch` and their async forms all end in these two."""
    stream, astream = module.RemoteGraph.stream, module.RemoteGraph.astream

    @functools.wraps(stream)
    def followed_stream(graph: Any, input: object, config: Any = None, **options: object) -> Iterator[object]:
        yield from stream(_followed(graph, config), input, config, **options)

    @functools.wraps(astream)
    async def followed_astream(
        graph: Any, input: object, config: Any = None, **options: object
    ) -> AsyncIterator[object]:
        async for chunk in astream(_followed(graph, config), input, config, **options):
            yield chunk

    module.RemoteGraph.stream, module.RemoteGraph.astream = followed_stream, followed_astream


def _followed(graph: Any, config: Any) -> object:
    """A copy of the graph, whose clients have only the method that streaming needs."""
    recorder = current.get()
    if recorder is None or (recorder.is_closed and not recorder.stopped):
        return graph
    from .streams import follow, follow_async

    twin = copy(graph)
    for name, stream in (("sync_client", follow), ("client", follow_async)):
        if getattr(graph, name) is not None:
            runs = SimpleNamespace(stream=functools.partial(stream, recorder, graph, config))
            setattr(twin, name, SimpleNamespace(runs=runs))
    return twin
