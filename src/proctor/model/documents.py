"""Retrieved documents. A trace keeps them in LangChain's form, which LangSmith displays."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from .._util.values import as_text, plain

_TEXT_KEYS = ("page_content", "text", "content")
_ID_KEYS = ("id", "doc_id", "document_id")
_SOURCE_KEYS = ("source", "url", "file_path", "path", "file_name", "filename")
_SCORE_KEYS = ("relevance_score", "score")
"""A reranker writes the first beside a store's score."""
_DOCUMENT_KEYS = frozenset([*_TEXT_KEYS, *_ID_KEYS, *_SOURCE_KEYS])
_OWN_KEYS = (*_TEXT_KEYS, "id", "metadata", "type")

Stored = dict[str, Any]


class RetrievedDocument(Struct, frozen=True, repr_omit_defaults=True):
    id: str | None = None
    source: str | None = None
    text: str = ""
    score: float | None = None
    """As the store gave it. For some, lower is closer."""
    metadata: dict[str, Any] = {}

    @classmethod
    def of(cls, item: object) -> "RetrievedDocument":
        data = stored_document(item) or {"id": None, "metadata": {}, "page_content": as_text(item)}
        metadata = data["metadata"]
        scores = (metadata.get(key) for key in _SCORE_KEYS)
        return cls(
            id=data["id"] or _first_text(map(metadata.get, _ID_KEYS)),
            source=_first_text(map(metadata.get, _SOURCE_KEYS)),
            text=data["page_content"],
            score=next((float(each) for each in scores if isinstance(each, int | float)), None),
            metadata=metadata,
        )

    def is_named(self, name: str) -> bool:
        """By an id, by its source, or by the end of that path. A store may make up an id beside the metadata's."""
        if name in (self.id, self.source) or name in _texts(map(self.metadata.get, _ID_KEYS)):
            return True
        is_path = "." in name or "/" in name
        return is_path and (self.source or "").replace("\\", "/").endswith(f"/{name}")


def stored_document(item: object) -> Stored | None:
    """From a mapping or an object with a text, an id or a source, or a pair of that and its score. Else None."""
    if isinstance(item, tuple | list) and len(item) == 2 and isinstance(score := plain(item[1]), int | float):
        document = stored_document(item[0])
        return document and {**document, "metadata": {**document["metadata"], "score": score}}
    if isinstance(item, Mapping):
        fields = dict(item)
    elif isinstance(item, str):
        return None
    else:
        names = (*_TEXT_KEYS, *_ID_KEYS, *_SOURCE_KEYS, *_SCORE_KEYS, "metadata")
        fields = {name: value for name in names if not callable(value := getattr(item, name, None))}
    fields = plain({name: value for name, value in fields.items() if value is not None})
    if _DOCUMENT_KEYS.isdisjoint(fields):
        return None
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    return {
        "id": _first_text([fields.get("id")]),
        "metadata": metadata | {name: value for name, value in fields.items() if name not in _OWN_KEYS},
        "page_content": as_text(next((fields[name] for name in _TEXT_KEYS if name in fields), "")),
        "type": "Document",
    }


def _first_text(values: Iterable[object]) -> str | None:
    texts = _texts(values)
    return texts[0] if texts else None


def _texts(values: Iterable[object]) -> list[str]:
    return [str(value) for value in values if isinstance(value, str | int) and value != ""]
