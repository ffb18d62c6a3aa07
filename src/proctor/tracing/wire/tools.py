"""Tool calls as the wire shows them: a request in one reply, and perhaps a result in a later prompt."""

import re
from collections.abc import Sequence
from typing import Any

from ...model.answers import content_text
from ...model.trace import Message, ModelCall, ToolCall
from ..recorder import Recorder

_FAILED = ("An error occurred while running the tool", "An error occurred while parsing tool arguments")
"""How the OpenAI Agents SDK begins the result of a tool that raised."""
_RETRY = "Fix the errors and try again."
"""How pydantic-ai ends it."""
_ANSWERS = ("final_result", "final_answer")
"""pydantic-ai and smolagents have the model give its answer by calling these."""
TEXT_CALL = re.compile(r"A(?<!.A)ction ?\d*:|<(?:code|tool_call|function_calls|function=)|## next_tool_name ##")
"""How a model asks for a tool in ReAct, smolagents, open models' own templates, and DSPy.

`Action` must open a line. With `^` in front of it, the search would try every character, and not skip to an `A`.
"""
_CALLED_NAME = re.compile(r'\b(\w+)\(|: ?"([\w.-]+)"')


class WireTools:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._unanswered: list[ToolCall] = []
        self._unjoined: list[ToolCall] = []

    def add(self, calls: Sequence[ToolCall], model: ModelCall) -> None:
        """Raises Stop if one must not run, or the budgets leave no room for them."""
        if not calls:
            return
        recorder = self._recorder
        requested = []
        calls = [call for call in calls if not self.is_answer(call.name)]
        for call in calls:
            recorder.add_request(call, model)
            if call.status == "not_run":
                call.is_unobserved = True
                requested.append(call)
        recorder.check_requests(calls)
        if requested:
            self._unanswered += requested
            self._unjoined += requested
            recorder.admit(requested)

    @property
    def is_running(self) -> bool:
        """Whether a tool was asked for, and its result has not yet been sent to the model."""
        return any(call.is_unobserved for call in self._unanswered)

    def reads_as_call(self, reply: Message | None) -> bool:
        text = content_text(reply["content"]) if reply else ""
        if TEXT_CALL.search(text):
            return True
        names = self._recorder.named_tools
        return bool(names) and any((called or quoted) in names for called, quoted in _CALLED_NAME.findall(text))

    def is_answer(self, name: str) -> bool:
        """Whether it is a framework's way to give the answer. A case that names it means a tool."""
        return name.startswith(_ANSWERS) and not self._recorder.case_names_tool(name)

    def read_results(self, prompt: Sequence[Message]) -> None:
        if not self._unanswered:
            return
        start = len(prompt)
        while start and prompt[start - 1]["role"] != "assistant":
            start -= 1
        for message in prompt[start:]:
            if message["role"] == "tool" and (call := self._answered_by(message)) and call.is_unobserved:
                call.output, call.status, call.executions = message["content"], "ok", 1
                text = content_text(call.output)
                if message.get("status") == "error" or text.startswith(_FAILED) or text.endswith(_RETRY):
                    call.status, call.error = "failed", text
                self._recorder.finish(call)

    def join(
        self, name: str, call_id: str | None, args: dict[str, Any], *, has_ended: bool, joins_running: bool = True
    ) -> ToolCall | None:
        """The request behind a tool run that another source sees. That source fills in the rest."""
        named = (call for call in self._unjoined if call.name == name)
        calls = [
            call for call in named if has_ended or call.status == "not_run" or (call.end_ms is None and joins_running)
        ]
        call = min(calls, key=lambda call: (call.call_id != call_id, call.args != args), default=None)
        if call:
            call.is_unobserved = False
            self._unjoined = [other for other in self._unjoined if other is not call]
        return call

    def expect_other_source(self, call: ToolCall) -> None:
        """For a running tool, which may be a LangChain tool too, or report itself."""
        self._unjoined.append(call)

    def _answered_by(self, message: Message) -> ToolCall | None:
        """By id, and else by name: Gemini may give no ids, and a framework then makes some up."""
        call_id, name = message.get("tool_call_id"), message.get("name")
        by_id = (at for at, call in enumerate(self._unanswered) if call_id and call.call_id == call_id)
        by_name = (at for at, call in enumerate(self._unanswered) if call.name == name)
        at = next(by_id, next(by_name, None))
        return None if at is None else self._unanswered.pop(at)
