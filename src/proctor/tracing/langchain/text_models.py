"""Keeps our handler from silencing others.

When an async text-completion model starts, LangChain tells only the inline handlers if there is any, and ours is one.
`astream_events` and the agent's own handlers would hear nothing.
"""

import functools
from types import ModuleType
from typing import Any


def tell_every_handler(callbacks: ModuleType) -> None:
    start = callbacks.AsyncCallbackManager.on_llm_start

    @functools.wraps(start)
    async def start_with_ours_apart(
        manager: Any, serialized: object, prompts: list[str], *args: Any, **event: Any
    ) -> Any:
        ours = next((each for each in manager.handlers if type(each).__module__.startswith(f"{__package__}.")), None)
        if ours is None or len(manager.handlers) == 1:
            return await start(manager, serialized, prompts, *args, **event)
        theirs = manager.copy()
        theirs.handlers = [each for each in manager.handlers if each is not ours]
        runs = await start(theirs, serialized, prompts, *args, **event)
        event.update(parent_run_id=manager.parent_run_id, tags=manager.tags, metadata=manager.metadata)
        for run, prompt in zip(runs, prompts, strict=True):
            run.handlers = manager.handlers
            ours.on_llm_start(serialized, [prompt], **event | {"run_id": run.run_id})
        return runs

    callbacks.AsyncCallbackManager.on_llm_start = start_with_ours_apart
