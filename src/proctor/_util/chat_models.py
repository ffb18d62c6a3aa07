"""Loads chat models that are given as objects, as references, or by a name such as `openai:gpt-4o-mini`."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from .errors import ProctorError
from .imports import import_object, is_file_reference
from .values import describe_error

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

# Listed here because asking LangChain would import it for every agent. A test keeps the two lists in step.
PROVIDERS = frozenset(
    """anthropic anthropic_bedrock azure_ai azure_openai baseten bedrock bedrock_converse bedrock_mantle_anthropic
    bedrock_mantle_openai cohere deepseek fireworks google_anthropic_vertex google_genai google_vertexai groq
    huggingface ibm langsmith litellm meta mistralai nvidia ollama openai openrouter perplexity together upstage
    xai""".split()  # noqa: SIM905
)


def load_chat_model(model: object, what: str) -> "BaseChatModel":
    """`what` is the model's role, such as "judge model", for error messages."""
    if isinstance(model, str) and _is_reference(model):
        model = import_object(model, what)
    elif isinstance(model, str):
        model = create_chat_model(model, what, {})
    if not hasattr(model, "ainvoke"):
        raise ProctorError(f"The {what} must be a LangChain chat model or its name, not a {type(model).__name__}.")
    return cast("BaseChatModel", model)


def is_model_name(text: str) -> bool:
    """Whether `text` is `provider:model`. A module of the user's own that has a provider's name comes first."""
    provider, _, model = text.partition(":")
    if provider not in PROVIDERS or not model:
        return False
    return not (_is_dotted_name(model) and _is_own_module(provider))


def _is_reference(text: str) -> bool:
    if is_file_reference(text):
        return True
    module, _, attribute = text.partition(":")
    return _is_dotted_name(module) and _is_dotted_name(attribute) and not is_model_name(text)


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _is_own_module(name: str) -> bool:
    """An installed package of that name is the provider's SDK, and a plain folder is not a module."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        return False
    return not {"site-packages", "dist-packages"} & set(Path(spec.origin).parts)


def create_chat_model(name: str, what: str, params: Mapping[str, Any]) -> object:
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        raise ProctorError(f"The {what} {name} is a model's name, which needs: pip install langchain") from None
    try:
        return init_chat_model(name, **params)
    except Exception as error:
        raise ProctorError(f"Cannot create the {what} {name}: {describe_error(error)}") from None
