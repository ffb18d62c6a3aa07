"""Shows a listener each chunk of a response on its way to the agent."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .round_trip import Listener


def watched(chunks: Iterable[bytes], listener: "Listener", *, is_decompressed: bool = False) -> Iterator[bytes]:
    held = []
    try:
        for chunk in chunks:
            listener.feed(chunk, is_decompressed=is_decompressed)
            if listener.wants_rest:
                held.append(chunk)
            else:
                yield chunk
    except BaseException as error:
        listener.fail(error)
        raise
    listener.end()
    yield from held


async def awatched(chunks: AsyncIterable[bytes], listener: "Listener") -> AsyncIterator[bytes]:
    held = []
    try:
        async for chunk in chunks:
            listener.feed(chunk)
            if listener.wants_rest:
                held.append(chunk)
            else:
                yield chunk
    except BaseException as error:
        listener.fail(error)
        raise
    listener.end()
    for chunk in held:
        yield chunk
