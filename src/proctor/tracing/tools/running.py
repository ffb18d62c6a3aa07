"""The LangChain tool that is being run here."""

from contextvars import ContextVar

from ...model.trace import ToolCall


class ToolRun:
    """One use of a tool. LangChain's handler fills in its span."""

    call: ToolCall | None = None

    def __init__(self, name: str, functions: tuple[object, ...]) -> None:
        self.name = name
        self.functions = functions
        """Those that the tool was made from."""


current_tool_run: ContextVar[ToolRun | None] = ContextVar("tool_run", default=None)
