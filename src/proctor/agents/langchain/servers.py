"""Asks a LangGraph server about its graphs, before any case runs."""

import asyncio
import inspect
from collections.abc import Iterator
from typing import Any

from langgraph.pregel.remote import RemoteGraph

from ..._util import secrets
from ..._util.error_replies import http_status
from ..._util.errors import ProctorError, unknown
from ..._util.loop import shared_loop
from ..._util.values import describe_error
from ...tracing.remote.schemas import Schemas, aread_schemas, read_schemas
from .parts import is_graph, unbound

_PROBE_SECONDS = 30.0
_MOST_ASSISTANTS = 1000


def remote_graphs_in(runnable: Any) -> Iterator[RemoteGraph]:
    """The runnable itself, or its nodes and theirs."""
    core = unbound(runnable)
    if isinstance(core, RemoteGraph):
        if core.sync_client or core.client:
            yield core
    elif is_graph(core):
        for node in core.nodes.values():
            yield from remote_graphs_in(node.bound)


def find_schemas(remote: RemoteGraph, loop: asyncio.AbstractEventLoop | None) -> Schemas:
    """Raise ProctorError if the server is unreachable, refuses the key, or lacks the graph. It starts no run."""
    server = _Server(remote.sync_client or remote.client, loop)
    read = read_schemas if remote.sync_client else aread_schemas
    try:
        schemas: Schemas = server.wait(read(server.client, remote.assistant_id))
    except Exception as error:
        status = http_status(error)
        if isinstance(error, IndexError) or status in (404, 422):
            raise ProctorError(f"{server.url}: {unknown('graph', remote.assistant_id, server.graphs())}") from None
        if status == 403 and server.accepts_key():  # A key may be allowed to run a graph, and not to read about it.
            return Schemas()
        if status and status >= 500 and server.graphs():  # The graph's schema cannot be put in JSON.
            return Schemas()
        raise server.explain(error) from None
    return schemas


def only_graph(client: Any) -> str:
    server = _Server(client, None)
    names = server.graphs()
    if len(names) != 1:
        choice = f"Name one in the URL, as in {server.url}/{names[0]}." if names else "Check its langgraph.json."
        raise ProctorError(f"{server.url} serves {', '.join(names) or 'no graph'}. {choice}")
    return names[0]


class _Server:
    """`client` is langgraph_sdk's sync or async client."""

    def __init__(self, client: Any, loop: asyncio.AbstractEventLoop | None) -> None:
        self.client = client
        self._loop = loop
        http = client.http.client
        self.url = str(http.base_url.copy_with(userinfo=b"", query=None)).rstrip("/")
        secrets.read_request(http.headers.multi_items(), str(http.params))

    def wait(self, result: Any) -> Any:
        """The result of a call to the client, which is a coroutine if the client is async."""
        if not inspect.iscoroutine(result):
            return result
        return asyncio.run_coroutine_threadsafe(result, self._loop or shared_loop()).result(_PROBE_SECONDS)

    def accepts_key(self) -> bool:
        try:
            self.wait(self.client.threads.search(limit=1))
        except Exception:
            return False
        return True

    def graphs(self) -> list[str]:
        try:
            assistants = self.wait(self.client.assistants.search(limit=_MOST_ASSISTANTS))
            return sorted({assistant["graph_id"] for assistant in assistants})
        except Exception as error:
            raise self.explain(error) from None

    def explain(self, error: Exception) -> ProctorError:
        status, problem = http_status(error), secrets.mask(describe_error(error))
        if status in (401, 403):
            return ProctorError(
                f"{self.url} answered with HTTP {status} ({problem}). "
                "Give a RemoteGraph its api_key. For a URL, set PROCTOR_AGENT_HEADER_X_API_KEY."
            )
        return ProctorError(f"Cannot reach a LangGraph server at {self.url}: {problem}. Start it, or correct the URL.")
