"""An agent that is given by its URL, which may be Harnest's or a LangGraph server's."""

from collections.abc import Mapping
from importlib.util import find_spec
from time import perf_counter
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from ..._util.errors import ProctorError
from ..protocol import Agent
from .agent import PROBE_SECONDS, HttpAgent
from .clients import UrlClient

if TYPE_CHECKING:
    import asyncio


class UrlAgent(HttpAgent):
    """It speaks Harnest's protocol, unless the server says that it is LangGraph's."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._url = url
        self._graph: Agent | None = None
        self._configurable: Mapping[str, object] = {}

    def with_configurable(self, values: Mapping[str, object]) -> Agent:
        other = UrlAgent(self._url)
        other._configurable = values
        return other

    def prepare(self) -> None:
        """It is only called for a server that has turned out not to be LangGraph's."""
        if self._configurable:
            raise ProctorError(f"{self.name} cannot take the setting configurable: no LangGraph server answers there.")
        super().prepare()

    def connect(self, loop: "asyncio.AbstractEventLoop | None") -> Agent:
        """A graph's name ends the path or follows a `#`."""
        url = urlsplit(self._url)
        parent, _, last = url.path.rstrip("/").rpartition("/")
        if last == "responses" or self._has_answered or self._graph:
            return self._graph or self
        places = [(self._url, url.fragment)]
        if last and not url.fragment:
            places.append((url._replace(path=parent).geturl(), last))
        for address, graph in places:
            if self._is_langgraph(client := UrlClient(address)):
                agent = self._remote_graph(client, unquote(graph))
                if self._configurable:
                    agent = agent.with_configurable(self._configurable)
                self._graph = agent.connect(loop)
                break
        return self._graph or self

    def _is_langgraph(self, client: UrlClient) -> bool:
        try:
            reply = client.send("GET", "/info", None, self._headers, perf_counter() + PROBE_SECONDS)
        except Exception:  # `prepare` says what is wrong.
            return False
        return reply.is_success and b'"flags"' in reply.content and b'"assistants"' in reply.content

    def _remote_graph(self, client: UrlClient, graph: str) -> Agent:
        if not find_spec("langgraph"):
            raise ProctorError(f"{client.name} is a LangGraph server. To use it, run: pip install langgraph")
        from langgraph.pregel.remote import RemoteGraph
        from langgraph_sdk.client import SyncLangGraphClient

        from ..langchain.remote import RemoteGraphAgent
        from ..langchain.servers import only_graph

        # The SDK's own client would send LANGSMITH_API_KEY to whatever the URL names.
        sdk_client = SyncLangGraphClient(client.with_headers(self._headers))
        return RemoteGraphAgent(RemoteGraph(graph or only_graph(sdk_client), sync_client=sdk_client))
