"""Collects the signs that an agent did work which its trace does not hold, and marks the trace if there are any."""

from ..._util.values import describe_error
from ...model.trace import UNSEEN_CALLS, ModelCall, Retrieval, ToolCall
from ..claims import current_claim
from ..recorder import Recorder, Stop
from . import strays
from .earlier import Readings
from .leftovers import Leftovers
from .outside import Outside, declare

_DECLARE = "return AgentOutput(answer, tool_calls=[...]), with an empty list if there were none"


class Signs:
    """Sources add to it, and it decides at the end of the attempt. What the agent reports itself overrides a sign."""

    contacted: str | None = None
    """A service or a program that the agent asked, which may be an agent itself."""
    has_strays = False
    text_call_at: int | None = None
    """The id of the latest model call that was offered no tools, and whose reply reads as a call of one."""
    wire_replies = 0
    """From models that no framework reported."""
    has_offered_tools = False
    has_tool_spans = False
    """The agent gives OpenTelemetry a span for each tool run."""
    has_dropped_spans = False

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.leftovers = Leftovers()
        self.unseen: list[str] = []
        """Each reason to think that a model was called, or an agent asked, out of sight."""
        self.local_runs: list[str] = []
        """The library behind each run of a model in this process that no span accounts for."""
        self.unknown_services: dict[int, str] = {}
        """Each that was asked outside any tool, by the id that the next span was to get."""
        recorder.on_close(self._decide)

    def _decide(self) -> None:
        recorder = self._recorder
        calls = [span for span in recorder.spans if isinstance(span, ModelCall)]
        answered = sum(call.is_step and not call.error for call in calls)
        tools = {*recorder.named_tools, *recorder.known_tools}
        recorder.has_left_work = recorder.has_answered and self.leftovers.are_running(tools)
        doubt = self._doubt(answered)
        if doubt and (calls or self.has_strays) and not recorder.has_reported_spend:
            recorder.record(ModelCall(name=UNSEEN_CALLS, source="reported"))
            recorder.note(f"{doubt} To count its spend, call proctor.record_model_call.")
        # An attempt with no answer passes nothing, and a mere doubt must not keep it from being retried.
        if recorder.shows_tool_runs or not recorder.has_answered:
            return
        if doubt:
            recorder.mark_tools_hidden(f"{doubt} To check its tools, {_DECLARE}.")
        elif self._may_use_text_tools(answered):
            recorder.mark_tools_hidden(
                "The model was offered no tools, so the agent may call them through text or code. "
                f"Trace it with OpenTelemetry, or {_DECLARE}."
            )

    def _doubt(self, answered: int) -> str | None:
        if self.has_strays:
            return strays.NOTE
        if self.unseen:
            return self.unseen[0]
        if self.local_runs and not self._recorder.has_reported_spend:
            return (
                f"The agent ran a model with {self.local_runs[0]}, outside LangChain. "
                f"To leave that model out, add {self.local_runs[0]!r} to the setting `harmless`."
            )
        if self.contacted and not answered:
            return f"The agent used {self.contacted}, and no model call was seen."
        if service := self._unexplained_service():
            return (
                f"The agent asked {service} outside any tool or retriever, and that may be an agent itself. "
                f"{declare(service)}"
            )
        if self._recorder.has_left_work:
            return (
                "A thread or task that the agent started was still running at its answer. "
                "Wait for it, cancel it, or add the thread's name to the setting `harmless`."
            )
        return None

    def _unexplained_service(self) -> str | None:
        """A tool call or a search that is reported when it has ended explains the requests just before it."""
        if not self.unknown_services or self._recorder.has_reported_spend:
            return None
        spans = self._recorder.spans
        reported = {span.id for span in spans if isinstance(span, ToolCall | Retrieval) and _is_instant(span)}
        return next((name for next_id, name in self.unknown_services.items() if next_id not in reported), None)

    def _may_use_text_tools(self, answered: int) -> bool:
        if self.text_call_at is None and (self.has_offered_tools or not 0 < answered <= self.wire_replies):
            return False
        if self.has_tool_spans:
            return self.has_dropped_spans
        calls = [span for span in self._recorder.spans if isinstance(span, ToolCall)]
        if self.text_call_at is None:
            return not calls
        return not any(call.id > self.text_call_at and call.requested_by is None for call in calls)


def _is_instant(span: ToolCall | Retrieval) -> bool:
    return span.start_ms == span.end_ms


def is_in_tool(recorder: Recorder) -> bool:
    return isinstance(recorder.find_enclosing(), ToolCall | Retrieval)


def is_in_model(recorder: Recorder) -> bool:
    """Whether a LangChain model is running here, which accounts for its own work unless it is being replayed."""
    claim = current_claim.get()
    return bool(claim and claim.is_open) and not (recorder.playback and recorder.playback.is_offline)


def suspect(
    recorder: Recorder | None, name: str, reason: str, outside: Outside | None = None, remedy: str = ""
) -> None:
    """`name` may call a model unseen, unless the user has declared it harmless. In a replay this raises Stop."""
    outside = outside or (recorder.outside if recorder else None)
    if outside is None or outside.is_harmless(name):
        return
    reason = f"{reason} {remedy or declare(name)}"
    refusal = f"Stopped, since a replay must reach no provider. {reason}"
    if recorder is None or recorder.is_closed:
        strays.add()
        if outside.is_replay:
            raise Stop(refusal)
    elif outside.is_replay:
        recorder.stop("error", refusal)
    elif recorder.sees_requests and not is_in_model(recorder):
        recorder.source(Signs).unseen.append(reason)


def note_shared_program(recorder: Recorder, outside: Outside) -> None:
    if recorder.sees_requests and (name := outside.shared_program()):
        reason = f"The program {name} was started earlier and is still running, and Proctor cannot watch it."
        recorder.source(Signs).unseen.append(f"{reason} {declare(name)}")


def note_earlier_program(recorder: Recorder, outside: Outside, readings: Readings) -> None:
    if recorder.sees_requests and (name := outside.earlier.used_since(readings)):
        recorder.source(Signs).unseen.append(
            f"The program {name} was at work, and Proctor cannot watch it, since it was started outside the agent. "
            f"Start it in the agent's file, and name the agent by reference (bot.py:agent). {declare(name)}"
        )


def note_contact(recorder: Recorder, name: str) -> None:
    """What a traced tool or retriever asks is a part of that call, and no sign of anything else."""
    if recorder.sees_requests and not is_in_tool(recorder):
        recorder.source(Signs).contacted = name


def note_unknown_service(recorder: Recorder, name: str) -> None:
    """Nothing says that it calls a model, so a replay lets the request go. A scorer or a fixture has no question."""
    if recorder.sees_requests and recorder.question is not None and not is_in_model(recorder):
        recorder.source(Signs).unknown_services.setdefault(recorder.next_id, name)


class noting_faults:
    """Raised inside a client, a fault of ours would be retried, and be taken for the provider's outage."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        recorder = self._recorder
        reason = f"Tracing failed with {describe_error(error)}"
        recorder.add_placeholder("an unread call")
        recorder.mark_tools_hidden(f"The trace is incomplete. {reason}")
        if recorder.playback and recorder.playback.is_offline:
            recorder.stop("error", reason)
        return True
