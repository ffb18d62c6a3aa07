"""The keys of a served graph's input, output and state."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Schemas(NamedTuple):
    """Each is None if the server does not know it, as for a `typing.TypedDict` before Python 3.12."""

    input: list[str] | None = None
    output: list[str] | None = None
    state: list[str] | None = None

    @property
    def inner_keys(self) -> set[str] | None:
        """The keys of the state that are no part of the output. None if they cannot be told."""
        if self.state is None:
            return None
        if self.output is None:
            return None if len(self.state) > 1 else set()
        return set(self.state).difference(self.output, ["__end__"])


def read_schemas(client: Any, name: str) -> Schemas:
    """`name` is a graph's name or an assistant's id, and only an id has schemas."""
    if not _UUID.fullmatch(name):
        name = client.assistants.search(graph_id=name, limit=1)[0]["assistant_id"]
    return _parse(client.assistants.get_schemas(name))


async def aread_schemas(client: Any, name: str) -> Schemas:
    if not _UUID.fullmatch(name):
        name = (await client.assistants.search(graph_id=name, limit=1))[0]["assistant_id"]
    return _parse(await client.assistants.get_schemas(name))


def _parse(reply: Mapping[str, Any]) -> Schemas:
    return Schemas(*(_keys(reply.get(f"{part}_schema")) for part in Schemas._fields))


def _keys(schema: Mapping[str, Any] | None) -> list[str] | None:
    if schema is None:
        return None
    if "$ref" in schema:
        schema = schema.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    return list(schema.get("properties", ()))


class OutputFilter:
    """Asked for events, the server streams the whole state in place of the output. This undoes that."""

    def __init__(self, inner_keys: set[str]) -> None:
        self._inner_keys = inner_keys
        self._has_news = True

    def apply(self, part: Any) -> Any:
        """The part as it would have been, or None if it would not have been sent."""
        if not (self._inner_keys and isinstance(part.data, dict)):
            return part
        if part.event == "updates":
            updates = {
                node: update if node.startswith("__") else self._of_node(update) for node, update in part.data.items()
            }
            return part._replace(data=updates)
        if part.event != "values":
            return part
        values, has_news = self._outer(part.data), self._has_news
        self._has_news = False
        return part._replace(data=values) if values and (has_news or "__interrupt__" in values) else None

    def _of_node(self, update: object) -> object:
        """A node that writes to a key twice has a list of updates."""
        updates = update if isinstance(update, list) else [update]
        filtered = (self._outer(each) if isinstance(each, dict) else each for each in updates)
        kept = list(filter(None, filtered))
        self._has_news = self._has_news or bool(kept)
        return kept if len(kept) > 1 else next(iter(kept), None)

    def _outer(self, state: dict[str, object]) -> dict[str, object]:
        return {key: value for key, value in state.items() if key not in self._inner_keys}
