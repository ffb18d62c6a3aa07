"""Knows, by their addresses, the kinds of service that an agent asks outside its tools as a matter of course."""

import re
from urllib.parse import unquote

from .http import Outgoing

_KINDS = {
    "search": r"m?search|query|graphql|scroll|retrieve|lookup|find|fetch|get|list|count|describe|sql|statements?",
    "storage": r"collections?|points|vectors?|vectordb|upsert|index(es)?|indices|namespaces|bulk|docs?|documents?"
    r"|objects|files?|uploads?|store|cache|databases?|tables?|commit|milvus|qdrant|weaviate",
    "telemetry": r"traces?|spans|metrics|logs?|events?|telemetry|analytics|track|capture|batch|envelope|ingest(ion)?"
    r"|collect(or)?|intake|loki|mlflow|multipart|httpapi|flags|feedback|scores|health|heartbeat|ping",
    "sign-in": r"o?auth\d?|authenticat(e|ion)|authoriz(e|ation)|tokens?|login|signin",
}
_WORD = re.compile("|".join(_KINDS.values()))
_MODELS_WORD = re.compile(
    r"agent|assistant|ai|llm|rag|ask|answer|chat|run|invoke|generate|predict|infer|classify|extract|translate"
    r"|(summari|analy)[sz]e"
)
_BOOKKEEPING = re.compile(r"/threads(/[^/]+/(state|history))?$|/conversations$|/cancel$|^/api/v2/write$")
"""Of a LangGraph server, a provider or InfluxDB. A run is judged where it starts."""
_STORE_PATH = re.compile(
    r"""  /_ (m?search | doc | create | update | bulk | mget | count) (/|$)  # Elasticsearch, OpenSearch
        | ^/collections/[^/]+/points\b                                       # Qdrant
        | /databases/[^/]+/collections\b                                     # Chroma
    """,
    re.VERBOSE,
)
_SUPABASE_TABLE = re.compile(r"/rest/v1/\w+")
_AWS_STORE = re.compile(
    r"/(s3|s3vectors|dynamodb|rds-data|redshift-data|athena|secretsmanager|ssm|kms|sts|logs|monitoring|xray)"
    r"/aws4_request"
)
"""The service's name is in the signature, whatever the address."""


def is_store(outgoing: Outgoing) -> bool:
    """Whether it speaks the protocol of a known store, whose data may well be a conversation."""
    path = unquote(outgoing.path)
    headers = {name.lower(): value for name, value in outgoing.headers}
    if "apikey" in headers and _SUPABASE_TABLE.fullmatch(path):
        return True
    return bool(_STORE_PATH.search(path) or _AWS_STORE.search(headers.get("authorization", "")))


def is_plain_path(path: str) -> bool:
    """For a URL's path or a gRPC method. The last word that is known decides, as in `/documents/7/summarize`."""
    if _BOOKKEEPING.search(path):
        return True
    for word in reversed(re.findall(r"[A-Z]?[a-z][a-z\d]*", path)):
        if _WORD.fullmatch(word.lower()):
            return True
        if _MODELS_WORD.fullmatch(word.lower()):
            break
    return False
