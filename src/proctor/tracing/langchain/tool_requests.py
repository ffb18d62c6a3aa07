"""Joins the tool calls that a model asked for with the runs and messages that answer them."""

from typing import Any

from langchain_core.messages import ToolMessage

from ..._util.values import plain
from ...model.answers import content_text
from ...model.trace import ToolCall


class OpenRequests:
    """A request stays open until it is answered, so a server may reuse ids, and a retry is the same call."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []

    def for_run(self, name: str, call_id: str | None, args: dict[str, Any], depth: int) -> ToolCall | None:
        """The request behind a starting tool. Classic agents, and LangChain 1.0, give no id to go by."""
        idle = [call for call in self.calls if call.status != "ok" and call.depth == depth]
        matches = [call for call in idle if (call.call_id == call_id if call_id else call.name == name)]
        if name == "invalid_tool" and not matches:  # How a classic agent answers a request for an unknown tool.
            matches = [call for call in idle if call.name == args.get("requested_tool_name")]
        return min(matches, key=lambda call: (call.executions, call.name != name, call.args != args), default=None)

    def for_message(self, message: ToolMessage, depth: int) -> ToolCall | None:
        idle = (call for call in self.calls if call.status != "ok" and call.depth == depth)
        return next((call for call in idle if call.call_id == message.tool_call_id), None)

    def close(self, call: ToolCall) -> None:
        self.calls = [other for other in self.calls if other is not call]


def take_answer(call: ToolCall, answer: Any) -> None:
    if not isinstance(answer, ToolMessage):
        call.output, call.status, call.error = plain(answer), "ok", None
    elif answer.status == "error":
        call.status, call.error = "failed", call.error or content_text(answer.content)
        call.output = plain(answer.content)
    else:
        call.output = plain(answer.content)
        if call.status != "failed":  # Middleware may word a tool's exception as an ordinary result.
            call.status = "ok"
