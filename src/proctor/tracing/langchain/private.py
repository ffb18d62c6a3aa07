"""Everything that relies on LangChain's internals. tests/test_private_names.py fails when one of them moves."""

import inspect
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any, NamedTuple

from langchain_core.language_models import BaseLanguageModel


class ModelInvocation(NamedTuple):
    model: BaseLanguageModel[Any]
    is_stream: bool
    arguments: Mapping[str, object]


def current_model_invocation() -> ModelInvocation | None:
    """Neither callbacks nor caches are told which model object is calling, or how. Its frame on the stack says both."""
    frame: FrameType | None = sys._getframe()
    while frame:
        model = frame.f_locals.get("self")
        if isinstance(model, BaseLanguageModel):
            return ModelInvocation(model, "stream" in frame.f_code.co_name, frame.f_locals.get("kwargs", {}))
        frame = frame.f_back
    return None


def has_sync_only_tool_middleware(node: object) -> bool:
    """Whether a graph's tool node has a middleware with `wrap_tool_call` and no async twin."""
    return _holds_async_stub(getattr(node, "_awrap_tool_call", None))


def _holds_async_stub(wrapper: object) -> bool:
    if getattr(wrapper, "__qualname__", None) == "AgentMiddleware.awrap_tool_call":
        return True
    if inspect.isfunction(wrapper) and "_chain_async_tool_call_wrappers" in wrapper.__qualname__:
        return any(map(_holds_async_stub, inspect.getclosurevars(wrapper).nonlocals.values()))
    return False
