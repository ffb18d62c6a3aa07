"""Wraps the two methods that every LangChain tool is run by. Outside an attempt they do what they did before."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..._util.errors import ProctorError
from ..._util.import_hooks import when_imported
from ...model.trace import ToolCall
from .. import strays
from ..recorder import current
from .guard import ToolGuard, replacing
from .private import watch_validation

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


class ToolRun:
    """One use of a tool. LangChain's handler fills in its span."""

    call: ToolCall | None = None


current_tool_run: ContextVar[ToolRun | None] = ContextVar("tool_run", default=None)


def install() -> None:
    when_imported("langchain_core.tools.base", _wrap_tools)
    when_imported("langchain_core.tools.simple", lambda module: watch_validation(module.Tool, _mark_rejected))


def _wrap_tools(module: ModuleType) -> None:
    tool_class = module.BaseTool
    create, run, arun = tool_class.__init__, tool_class.run, tool_class.arun

    @functools.wraps(create)
    def create_and_report(self: "BaseTool", /, **fields: Any) -> None:
        create(self, **fields)
        if (recorder := current.get()) and recorder.guard:
            recorder.guard.see_tool(self.name)

    @functools.wraps(run)
    def run_in_attempt(self: "BaseTool", /, *args: Any, **kwargs: Any) -> Any:
        with _tool_to_run(self, kwargs.get("tool_call_id")) as tool:
            return run(tool, *args, **kwargs)

    @functools.wraps(arun)
    async def arun_in_attempt(self: "BaseTool", /, *args: Any, **kwargs: Any) -> Any:
        with _tool_to_run(self, kwargs.get("tool_call_id")) as tool:
            return await arun(tool, *args, **kwargs)

    tool_class.__init__, tool_class.run, tool_class.arun = create_and_report, run_in_attempt, arun_in_attempt
    watch_validation(tool_class, _mark_rejected)


@contextlib.contextmanager
def _tool_to_run(tool: "BaseTool", call_id: str | None) -> Iterator["BaseTool"]:
    recorder = current.get()
    run = ToolRun()
    if recorder is None or (recorder.is_closed and not recorder.stopped):
        _refuse_stray(tool.name)
    if recorder and isinstance(guard := recorder.guard, ToolGuard) and tool.name in guard.replaced:
        from .stand_in import StandIn

        guard.see_tool(tool.name)
        tool = StandIn(tool, guard, lambda: run.call, call_id).as_tool()
    token = current_tool_run.set(run)
    try:
        yield tool
    finally:
        current_tool_run.reset(token)


def _refuse_stray(name: str) -> None:
    """Nothing tells whose call it is, so each attempt that replaces this tool is in doubt."""
    if guards := [guard for guard in replacing.copy() if name in guard.replaced]:
        reason = f"{name} was not run, since it is to be replaced and no case's mock can be chosen. {strays.NOTE}"
        for guard in guards:
            guard.recorder.cancel("error", reason)
        raise ProctorError(reason)


def _mark_rejected() -> None:
    if (run := current_tool_run.get()) and run.call:
        run.call.is_rejected = True
