"""A chat model for tests and demos that need no provider."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

from .model.answers import content_text
from .tracing.recorder import current

__all__ = ["ScriptedChatModel", "tool_call"]


def tool_call(name: str, /, **args: Any) -> dict[str, Any]:
    """A reply that calls a tool. A list of these calls them in parallel."""
    return {"name": name, "args": args}


class ScriptedChatModel(BaseChatModel):
    """Replies from a script, with tool calls, usage and streaming.

    A reply is text, a `tool_call(...)`, a list of tool calls, an AIMessage, or an exception to raise.
    The script is a function of the messages so far, or a list. In a list the position is the number of AI messages
    in the prompt, so one model serves any number of concurrent cases; past its end, the last reply repeats.
    """

    script: Any
    model_name: str | None = "scripted"
    usage: tuple[int, int] | None = None
    """Input and output tokens per call. By default one token for every four characters."""
    note: str | None = None
    """Shown in the report of any run in which this model replied."""

    def __init__(self, script: Sequence[Any] | Callable[[list[BaseMessage]], Any], **fields: Any) -> None:
        super().__init__(**{"script": [script] if isinstance(script, str) else script, **fields})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model_name": self.model_name}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> Any:
        # No provider, so that a script which takes a real model's name is priced as that model.
        return {"ls_model_name": self.model_name, "ls_model_type": "chat"}

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        if self.note and (recorder := current.get()):
            recorder.note(self.note)
        if callable(self.script):
            reply = self.script(messages)
        else:
            reply = self.script[min(sum(isinstance(message, AIMessage) for message in messages), len(self.script) - 1)]
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, AIMessage):
            message = reply.model_copy(deep=True)
        elif isinstance(reply, str):
            message = AIMessage(reply)
        else:
            calls = json.loads(json.dumps([reply] if isinstance(reply, dict) else reply))
            message = AIMessage("", tool_calls=[{"id": f"call_{uuid.uuid4().hex[:12]}", **call} for call in calls])
        sent, received = self.usage or (sum(map(_size, messages)), _size(message))
        usage = UsageMetadata(input_tokens=sent, output_tokens=received, total_tokens=sent + received)
        message.usage_metadata = message.usage_metadata or usage
        if self.model_name:
            message.response_metadata.setdefault("model_name", self.model_name)
        return message

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        reply = self._reply(messages)
        for word in re.findall(r"\s+|\S+", content_text(reply.content)):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        calls: Any = [
            {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"], "index": index}
            for index, call in enumerate(reply.tool_calls)
        ]
        last = AIMessageChunk(
            content="",
            tool_call_chunks=calls,
            usage_metadata=reply.usage_metadata,
            response_metadata=reply.response_metadata,
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last)


def _size(message: BaseMessage) -> int:
    calls = [(call["name"], call["args"]) for call in getattr(message, "tool_calls", ())]
    return 1 + (len(content_text(message.content)) + len(str(calls or ""))) // 4
