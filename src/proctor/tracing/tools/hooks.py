"""Wraps the two methods that every LangChain tool is run by. Outside an attempt they do what they did before."""

import contextlib
import functools
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..._util.errors import ProctorError
from ..._util.import_hooks import when_imported
from ..._util.values import as_text, plain
from ..recorder import Recorder, current
from ..unseen import strays
from . import bodies, functions
from .guard import ToolGuard, under_way
from .private import watch_handled_errors, watch_validation
from .running import ToolRun, current_tool_run

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


def direct_tools(recorder: Recorder) -> set[str]:
    """For `Recorder.source`: the names of the tools that have run, and whose output is meant to be the answer."""
    return set()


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
            if recorder.guard.may_stop(self.name):
                bodies.watch(type(self))
                for function in _functions_of(self):
                    functions.watch(recorder, self.name, function)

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
    watch_handled_errors(module, _mark_failed)


@contextlib.contextmanager
def _tool_to_run(tool: "BaseTool", call_id: str | None) -> Iterator["BaseTool"]:
    recorder = current.get()
    run = ToolRun(tool.name, _functions_of(tool))
    if recorder is None or (recorder.is_closed and not recorder.stopped):
        if recorder and recorder.guard and recorder.guard.forbids(tool.name):
            raise ProctorError(f"{tool.name} was not run, since the case that started this thread forbids it.")
        _refuse_stray(tool.name)
    if recorder and tool.return_direct:
        recorder.source(direct_tools).add(tool.name)
    if recorder and isinstance(guard := recorder.guard, ToolGuard) and tool.name in guard.replaced:
        from .stand_in import StandIn

        guard.see_tool(tool.name)
        tool = StandIn(tool, guard, lambda: run.call, call_id).as_tool()
    token = current_tool_run.set(run)
    try:
        yield tool
    finally:
        current_tool_run.reset(token)


def _functions_of(tool: "BaseTool") -> tuple[object, ...]:
    fields = vars(tool)
    return fields.get("func"), fields.get("coroutine")


def _refuse_stray(name: str) -> None:
    """Nothing tells whose call it is, so each attempt that replaces or forbids this tool is in doubt."""
    if guards := [guard for guard in under_way.copy() if guard.may_stop(name)]:
        reason = f"{name} was not run, since a case mocks, replays or forbids it. {strays.NOTE}"
        for guard in guards:
            guard.recorder.cancel("error", reason)
        raise ProctorError(reason)


def _mark_rejected() -> None:
    if (run := current_tool_run.get()) and run.call:
        run.call.is_rejected = True


def _mark_failed(said: object) -> None:
    if (run := current_tool_run.get()) and run.call:
        run.call.output = plain(said)
        run.call.error = as_text(said) or "Tool execution error"
