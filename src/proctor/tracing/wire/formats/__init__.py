"""The wire formats of model providers, and which of them a request is in."""

import re
from functools import lru_cache
from importlib import import_module
from urllib.parse import unquote

from .base import WireFormat
from .bodies import split_object

# The end of a path, and the module and class that read it. The first match wins.
_ROUTES = (
    (r"/chat/completions", "chat", "ChatCompletions"),
    (r"/completions", "chat", "TextCompletions"),
    (r"/responses", "responses", "Responses"),
    (r"/v1/messages", "anthropic", "Anthropic"),
    (r"/anthropic/models/(?!count-tokens)[^/]+:(rawPredict|streamRawPredict)", "anthropic", "Anthropic"),
    (r"/mistralai/models/[^/]+:(rawPredict|streamRawPredict)", "chat", "ChatCompletions"),
    (r"/model/.*embed.*/invoke|/models/[^/]*embedding[^/]*:predict", "embeddings", "Embeddings"),
    (r"/model/.*(anthropic|application-inference-profile).*/invoke(-with-response-stream)?", "anthropic", "Anthropic"),
    (r"/(multimodal|contextualized)?embeddings|/(api|v1|v2)/embed", "embeddings", "Embeddings"),
    (r":(embedContent|batchEmbedContents)", "embeddings", "Embeddings"),
    (r":(generateContent|streamGenerateContent)", "gemini", "Gemini"),
    (r"/model/.+/converse(-stream)?", "bedrock", "Converse"),
    (r"/api/chat", "ollama", "OllamaChat"),
    (r"/api/generate", "ollama", "OllamaGenerate"),
    (r"/v2/chat", "cohere", "CohereChat"),
)
_FREE = (
    r"(count[-_]?tokens(:rawPredict)?|computeTokens|input_tokens|/moderations|/(de)?tokenize|/tokenizer|/apply-template"
    r"|/api/show)$"
)
_MANAGES_MODELS = r"/api/(pull|push|create|copy|delete)$"
_PAID = (
    r"/(images/(generations|edits|variations)|audio/(speech|transcriptions|translations)|realtime/calls"
    r"|v1/(messages/)?batches|openai/batches|threads/runs|threads/thread_[^/]+/runs|submit_tool_outputs"
    r"|model/.+/(invoke|invoke-with-response-stream|converse|converse-stream)"
    r"|agents/[^/]+/agentAliases/[^/]+/sessions/[^/]+/text|flows/[^/]+/aliases/[^/]+|retrieveAndGenerate(Stream)?"
    r"|(models|endpoints|reasoningEngines)/[^/]+:(\w*predict\w*|\w*generate\w+|\w*embed\w+|(stream)?query))$"
    r"|/hf-inference/|/pipeline/(feature-extraction|sentence-similarity)"
)
_MODEL_KEYS = frozenset(("model", "model_id", "modelId"))
_PROMPT_KEYS = frozenset(("messages", "prompt", "input", "inputs", "contents", "texts", "documents", "document"))
# What APIs are sent that have a default model, or one model to an address.
_MODELLESS = (
    (r"/v1/chat$", {"message", "chat_history"}),
    (r"/v[12]/rerank$", {"query", "documents"}),
    (r"/models/[^/]+(/[^/]+)?$|/generate(_stream)?$|/invocations$", {"inputs"}),
    (r"^$", {"inputs", "parameters"}),
    (r"/v1/((models|deployments)/[^/]+/[^/]+/)?predictions$", {"input"}),
    (r"/completion$", {"prompt"}),
)


@lru_cache(maxsize=256)
def format_for(path: str) -> WireFormat | None:
    """The format that a POST to this path would be in. Only `read_request` can tell whether it is."""
    path = unquote(path).rstrip("/")
    for ending, module, name in _ROUTES:
        if re.search(f"(?:{ending})$", path):
            reader: type[WireFormat] = getattr(import_module(f".{module}", __name__), name)
            return reader()
    return None


def is_free_service(path: str) -> bool:
    """Whether it is what a provider offers beside its models at no charge, such as moderation or counting tokens."""
    return bool(re.search(_FREE, unquote(path).rstrip("/"), re.IGNORECASE))


def is_model_path(path: str) -> bool:
    """For a POST whose body cannot be seen."""
    return format_for(path) is not None or looks_like_model_call(path, b"")


def looks_like_model_call(path: str, body: bytes) -> bool:
    """Whether a POST is evidently a paid request to a model. For those with no format, or whose format refused them."""
    path = unquote(path).rstrip("/")
    if re.search(f"{_FREE}|{_MANAGES_MODELS}", path, re.IGNORECASE):
        return False
    if re.search(_PAID, path, re.IGNORECASE):
        return True
    try:
        fields = split_object(body)
    except (ValueError, RecursionError):
        return False
    if any(isinstance(fields.get(key), str) for key in _MODEL_KEYS):
        is_cohere_chat = path.endswith("/v1/chat") and "message" in fields
        return is_cohere_chat or not _PROMPT_KEYS.isdisjoint(fields)
    return any(keys <= fields.keys() and re.search(ending, path) for ending, keys in _MODELLESS)
