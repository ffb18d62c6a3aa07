"""Stands in for the SDK's `runs.stream`. The caller gets the parts that it would have got, and no events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from ..recorder import Recorder
from .run import RemoteRun
from .schemas import aread_schemas, read_schemas
from .work import RemoteWork, following


def follow(recorder: Recorder, graph: Any, config: Any, /, **request: Any) -> Iterator[object]:
    client, run = graph.sync_client, RemoteRun(recorder, graph, config, request)
    known = recorder.source(RemoteWork).schemas
    if graph not in known:
        with following(run), contextlib.suppress(Exception):  # The run itself will say what is wrong.
            known[graph] = read_schemas(client, graph.assistant_id)
    with run.going_on(), contextlib.closing(client.runs.stream(**run.request(known.get(graph)))) as parts:
        while True:
            with following(run):
                part = next(parts, None)
            if part is None:
                break
            yield from run.take(part)
    yield from run.held


async def follow_async(recorder: Recorder, graph: Any, config: Any, /, **request: Any) -> AsyncIterator[object]:
    client, run = graph.client, RemoteRun(recorder, graph, config, request, asyncio.get_running_loop())
    known = recorder.source(RemoteWork).schemas
    if graph not in known:
        with following(run), contextlib.suppress(Exception):
            known[graph] = await aread_schemas(client, graph.assistant_id)
    with run.going_on():
        async with contextlib.aclosing(client.runs.stream(**run.request(known.get(graph)))) as parts:
            while True:
                with following(run):
                    part = await anext(parts, None)
                if part is None:
                    break
                for each in run.take(part):
                    yield each
    for each in run.held:
        yield each
