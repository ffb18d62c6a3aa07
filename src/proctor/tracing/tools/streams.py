"""Holds a LangChain model's stream back once it asks for a guarded tool. A loop may run that before the stream ends."""

import functools
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from types import ModuleType
from typing import Any

from ..._util.import_hooks import when_imported
from ..recorder import Guard, current


@functools.cache
def install() -> None:
    when_imported("langchain_core.language_models.chat_models", _wrap_streams)


def _wrap_streams(module: ModuleType) -> None:
    for name, hold in (("stream", _held), ("astream", _held_async)):
        setattr(module.BaseChatModel, name, _guarded(getattr(module.BaseChatModel, name), hold))


def _guarded(stream: Any, hold: Any) -> Any:
    @functools.wraps(stream)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        chunks = stream(*args, **kwargs)
        recorder = current.get()
        return hold(chunks, recorder.guard) if recorder and recorder.guard else chunks

    return guarded


def _held(chunks: Generator[object, None, None], guard: Guard) -> Iterator[object]:
    with closing(chunks):
        for chunk in chunks:
            yield from [chunk, *chunks] if _asks_for_guarded(chunk, guard) else [chunk]


async def _held_async(chunks: AsyncGenerator[object, None], guard: Guard) -> AsyncIterator[object]:
    async with aclosing(chunks):
        async for chunk in chunks:
            rest = [each async for each in chunks] if _asks_for_guarded(chunk, guard) else []
            for each in (chunk, *rest):
                yield each


def _asks_for_guarded(chunk: object, guard: Guard) -> bool:
    return any(guard.may_stop(call.get("name") or "") for call in getattr(chunk, "tool_call_chunks", ()))
