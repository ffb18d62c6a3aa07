"""What a trace shows of how a tool call went, and of who made it."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from ..model.trace import AnySpan, Node, ToolCall, Trace
from .offered_tools import required_arguments

_REJECTION = re.compile(
    r"Error invoking tool '[^']*' with kwargs"  # LangGraph
    r"|(\w+: )?Input validation error: "  # An MCP server
    r"|(\w+: )?Error executing tool \S+: \d+ validation errors? for \S+Arguments"
    r"|An error occurred while (parsing tool arguments|running the tool.*Invalid JSON input for tool)"  # OpenAI's SDK
    r"|\d+ validation errors?:.*Fix the errors and try again\.$",  # pydantic-ai
    re.DOTALL,
)
_ERROR_LIST = re.compile(r'\{"error":\[\{"type":"\w+","loc":\[')
"""What pydantic-ai sends where an API has no mark for a failed tool."""
_NO_SUCH_TOOL = re.compile(r"There is no such tool\.|(Error: )?\S+ is not a valid tool, try one of")
_ERROR_TEXT = re.compile(r"\s*(Error|ERROR): ")
"""How LangChain's SQL and file tools, among many others, report a failure."""


def with_rejections(calls: list[ToolCall], trace: Trace) -> list[ToolCall]:
    """Where a tool's run was not seen, a call that lacks an argument which its schema requires counts as rejected."""
    if not any(call.is_unobserved for call in calls):
        return calls
    required = required_arguments(trace)

    def lacks_an_argument(call: ToolCall) -> bool:
        missing = required.get(call.name, set()) - call.args.keys()
        return bool(missing) and call.is_unobserved and not call.provider_side

    return [replace(call, is_rejected=True) if lacks_an_argument(call) else call for call in calls]


def had_no_tool(call: ToolCall) -> bool:
    return call.status == "failed" and bool(_NO_SUCH_TOOL.match(call.error or ""))


def was_rejected(call: ToolCall) -> bool:
    """By the tool's schema. Where that is checked out of sight, only the wording of the error says so."""
    if call.is_unobserved and isinstance(call.output, str) and _ERROR_LIST.match(call.output):
        return True
    return call.is_rejected or (call.status == "failed" and bool(_REJECTION.match(call.error or "")))


def has_succeeded(call: ToolCall) -> bool | None:
    """None if nothing shows it. Text that is sent back to a model may as well be that of an error."""
    if call.status == "failed" or (isinstance(call.output, str) and _ERROR_TEXT.match(call.output)):
        return False
    if call.status == "ok" and call.executions and not call.is_unobserved and call.end_ms is not None:
        return True
    return None


def makers_of(call: ToolCall, spans: Mapping[int | None, AnySpan]) -> list[str]:
    """The name of the agent that made it. One with no name goes by those of the nodes and the tool that it runs in."""
    places = []
    span = spans.get(call.parent)
    while isinstance(span, Node):
        places.append(span.name)
        span = spans.get(span.parent)
    tool = span if isinstance(span, ToolCall) else None
    is_inherited = tool is not None and tool.agent == call.agent  # LangChain hands a name down to a sub-agent.
    if call.agent and not is_inherited:
        return [call.agent]
    return [*places, tool.name] if tool else places
