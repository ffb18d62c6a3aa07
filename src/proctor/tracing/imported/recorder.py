"""A recorder for work that is over. It keeps the trace's own time, and notes what the trace leaves out."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import UNSET, Struct

from ...model.answers import content_text
from ...model.states import Fields
from ...model.trace import UNSEEN_CALLS, AnySpan, Message, ModelCall, ToolCall, Trace
from ..pricing.prices import Prices
from ..recorder import Recorder
from ..spans.kept_values import value_table, with_values
from ..spans.parameters import decode_parameters, encode_parameters, pack_parameters
from ..unseen.signs import Signs
from ..wire.formats.chat import read_call
from ..wire.tools import TEXT_CALL, WireTools

WRONG_SHAPE = (ValueError, ArithmeticError, AttributeError, LookupError, TypeError, RecursionError)
"""What reading data of another form raises."""
_ASKS_FOR_TOOLS = ("tool_calls", "tool_use", "function_call")
UNFINISHED = "The trace is unfinished, so it has no answer."
NO_QUESTION = "The trace does not hold its input. Record the inputs and the messages' content."
RESULT_WITHOUT_CALL = "A tool's result is there without its call"


class ImportedTrace(Struct):
    id: str = ""
    turns: list[tuple[Any, Any]] = []
    """Each input with its answer. The last answer is None if there is an `error`."""
    error: str | None = None
    """Why there is nothing to score."""
    trace: Trace = Trace()
    metadata: dict[str, Any] = {}
    started_at: float = 0.0
    latency_ms: float | None = None
    answer_fields: Fields | None = None
    is_graph: bool = False


class ImportRecorder(Recorder):
    """Set `now_ms` before each event."""

    now_ms = 0.0
    _text_calls = 0
    whole_output: object = UNSET

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self.requested: set[str | None] = set()
        """The id and the name of each tool call that a model asked for."""
        self.tools = self.source(WireTools)
        self._signs = self.source(Signs)

    def elapsed_ms(self) -> float:
        return self.now_ms

    def case_names_tool(self, name: str) -> bool:
        """No case has been written yet, so only a framework's exact names can be taken for its way to answer."""
        return name not in ("final_answer", "final_result")

    def start(self, span: AnySpan, *, instead_of: ModelCall | None = None) -> None:
        super().start(span, instead_of=instead_of)
        if isinstance(span, ToolCall) and not span.executions:  # It counted as started when it was asked for.
            span.start_ms = self.now_ms

    def add_model_call(self, call: ModelCall, calls: Sequence[ToolCall], offered: list[Any], end_ms: float) -> None:
        """For a call that no framework reported. `calls` are those in its reply, and `offered` the tools' schemas."""
        self.start(call)
        self.now_ms = end_ms
        if offered:
            call.parameters = pack_parameters({"tools": offered}, value_table(self))
        self.finish(call)
        self.see_tools(offered, calls)
        self.tools.add(calls, call)
        if call.usage is None:
            self.note("A model call has no usage in its trace, so its tokens are unknown.")
        if not call.is_step or call.error:
            return
        if call.output is None:
            self.hide_tools("A model's reply was not recorded")
        elif not isinstance(call.output["content"], str):
            self.hide_tools("A model's reply has parts that are neither text nor tool calls in a known form")
        elif not calls and call.finish_reason in _ASKS_FOR_TOOLS:
            self.hide_tools("A model's reply ends on a request for tools, and holds none")
        elif not calls and not call.output["content"]:
            self.hide_tools("A model's reply is empty")
        elif not calls and TEXT_CALL.search(call.output["content"]):
            self._text_calls += 1

    def see_tools(self, offered: Iterable[Any], calls: Iterable[ToolCall]) -> None:
        names = ((tool.get("function") or tool).get("name") for tool in offered if isinstance(tool, dict))
        self._signs.has_offered_tools |= any(not self.tools.is_answer(str(name)) for name in names)
        self.requested.update(key for call in calls for key in (call.call_id, call.name) if key)

    def read_results(self, prompt: Sequence[Message]) -> None:
        """Take in the tool results that end a prompt."""
        self.tools.read_results(prompt)
        for message in reversed(prompt):
            if message["role"] == "assistant":
                return
            if message["role"] == "tool" and self.requested.isdisjoint(map(message.get, ("tool_call_id", "name"))):
                self.mark_gap(RESULT_WITHOUT_CALL)

    def hide_tools(self, sign: str) -> None:
        """There may have been tool calls that the trace does not hold. Its tokens are still exact."""
        self.mark_tools_hidden(f"{sign}, so tool calls may be missing.")

    def mark_gap(self, sign: str) -> None:
        """There was work, of any kind, that the trace does not hold."""
        self.mark_tools_hidden(f"{sign}, so calls and their tokens may be missing.")
        if not self._placeholders:
            self.add_placeholder(UNSEEN_CALLS)

    def answer_of(self, reply: Message) -> object:
        """What a model's last message answers, or UNSET if it only asks for tools."""
        calls = list(map(read_call, reply.get("tool_calls") or ()))
        if not calls:
            return content_text(reply["content"])
        if not self.tools.is_answer(calls[-1].name) or calls[-1].status == "invalid":
            return UNSET
        args = calls[-1].args
        return next(iter(args.values())) if args.keys() in ({"answer"}, {"response"}) else args

    def steps(self) -> list[ModelCall]:
        return [span for span in self.spans if isinstance(span, ModelCall) and span.is_step]

    def result(self, imported: ImportedTrace) -> ImportedTrace:
        """Close the recorder, and give `imported` its trace."""
        signs = self._signs
        if not self.steps():
            self.mark_gap("The trace holds no model call")
        elif not (signs.has_offered_tools or signs.has_tool_spans or self.has_tool_calls()):
            self.mark_tools_hidden(
                "The trace does not show that the model was offered tools, so the agent may have called some through "
                "text or code. Record the tools on offer, or the tool runs."
            )
        elif self._text_calls and not signs.has_tool_spans:
            self.hide_tools("A model's reply asks for a tool in its text")
        outputs = () if self.whole_output is UNSET else (value_table(self).pack(self.whole_output),)
        imported.trace = with_values(self.close(), self, outputs)
        return imported

    def has_tool_calls(self) -> bool:
        return any(isinstance(span, ToolCall) for span in self.spans)


def without_credentials(metadata: dict[str, Any]) -> dict[str, Any]:
    return dict(decode_parameters(encode_parameters(metadata))) if metadata else {}  # type: ignore[call-overload]
