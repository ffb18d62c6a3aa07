"""Knows, by their addresses, the kinds of service that an agent asks outside its tools as a matter of course."""

import re

_KINDS = {
    "search": r"m?search|query|graphql|scroll|retrieve|lookup|find|fetch|get|list|count|describe|sql|statements?",
    "storage": r"collections?|points|vectors?|vectordb|upsert|index(es)?|indices|namespaces|bulk|docs?|documents?"
    r"|objects|files?|uploads?|store|cache|databases?|tables?|commit|milvus|qdrant|weaviate",
    "telemetry": r"traces?|spans|metrics|logs?|events?|telemetry|analytics|track|capture|batch|envelope|ingest(ion)?"
    r"|collect(or)?|intake|loki|mlflow|multipart|httpapi|flags|feedback|scores|health|heartbeat|ping",
    "sign-in": r"o?auth\d?|token|login",
}
_WORD = re.compile("|".join(_KINDS.values()))
_BOOKKEEPING = re.compile(r"/threads(/[^/]+/(state|history))?$|/conversations$|/cancel$")
"""Of a LangGraph server or a provider. A run is judged where it starts."""


def is_plain_path(path: str) -> bool:
    """For a URL's path or a gRPC method."""
    words = re.findall(r"[A-Z]?[a-z][a-z\d]*", path)
    return any(_WORD.fullmatch(word.lower()) for word in words) or bool(_BOOKKEEPING.search(path))
