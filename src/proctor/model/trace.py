"""What an agent did during one attempt."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from .._util.values import CUT_MARK, as_text, shorten
from .documents import RetrievedDocument
from .shared_values import CUT, TEXT, Rebuild, unpack

MAX_PAYLOAD = 50_000
TRACEABLE_NOTE = "A @traceable function is in the trace only if record_tool_call is given its name: "
UNSEEN_CALLS = "unseen calls"
"""The name of a model call that stands for any number of them."""
NOT_STEPS = ("reported", "embedding", "retry")
"""Sources that count only in spend: totals for an unknown number of calls, embeddings, and tries that were repeated."""
Message = dict[str, Any]
"""A chat message in OpenAI's form: `role`, `content`, and perhaps `tool_calls` or `tool_call_id`."""


class Usage(Struct, omit_defaults=True, frozen=True):
    """Cache counts are parts of `input_tokens`, and `reasoning` is a part of `output_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""
    reasoning: int = 0
    other_tokens: int = 0
    """Reported in a total, but as neither input nor output."""

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens + self.other_tokens

    def reconciled(self, total: int | None) -> "Usage":
        """Made to agree with the total that was reported beside it, and never smaller than either.

        Some providers count reasoning beside the output, or the cache beside the input. That shows when those counts
        are just what the total has over, or are larger than what they should be a part of.
        """
        missing = (total or 0) - self.total
        cached = self.cache_read + self.cache_write
        if missing <= 0 and cached <= self.input_tokens and self.reasoning <= self.output_tokens:
            return self
        if min(self.input_tokens, self.output_tokens) < 0:  # The recorder refuses it.
            return self
        # What could be added to each side so that it holds its parts, with the likeliest first.
        to_input = [n for n in (0, cached, self.cache_write, self.cache_read) if self.input_tokens + n >= cached]
        to_output = [n for n in (0, self.reasoning) if self.output_tokens + n >= self.reasoning]
        exact = ((sent, received) for sent in to_input for received in to_output if sent + received == missing)
        sent, received = next(exact, (to_input[0], to_output[0]))
        return replace(
            self,
            input_tokens=self.input_tokens + sent,
            output_tokens=self.output_tokens + received,
            other_tokens=self.other_tokens + max(0, missing - sent - received),
        )


class Span(Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, tag_field="kind", gc=False):
    """It holds only plain data, and so is in no cycle that the garbage collector would have to find."""

    name: str
    id: int = 0
    parent: int | None = None
    """The id of the enclosing span."""
    start_ms: float = 0.0
    """Since the attempt began."""
    end_ms: float | None = None
    """None if it never ended."""
    error: str | None = None
    agent: str | None = None
    depth: int = 0
    """How many tool calls enclose it: 1 inside a sub-agent that is used as a tool."""
    turn: int = 0


class Node(Span, kw_only=True, tag="node"):
    """A graph node. It gives the trace its shape, and is not a step."""

    output: Any = None
    """What it returned, packed. `Trace.value` unpacks it."""
    beside: int | None = None
    """The id of the first node of its step, if that is another. They ran in parallel, and have no order."""
    continues: int | None = None
    """The id of the earlier run that it resumes or retries. Together they are one visit."""


class Retrieval(Span, kw_only=True, tag="retriever"):
    query: str = ""
    output: Any = None
    """The documents in LangChain's form. Proctor 0.1 cut a long list as a whole, which left text."""
    is_candidate: bool = False
    """Something else had the last word on these documents, such as a reranker around this retriever."""

    @property
    def documents(self) -> list[RetrievedDocument]:
        """The best first."""
        return list(map(RetrievedDocument.of, self.output)) if isinstance(self.output, list) else []


class Reused(Struct, frozen=True, gc=False):
    """Messages that a prompt repeats from anywhere in an earlier one."""

    before: int
    """They stand before this index of the call's own `messages`."""
    call: int
    """The id of the earlier call."""
    start: int
    """Where they begin in that call's whole prompt."""
    count: int


class ModelCall(Span, kw_only=True, tag="model"):
    """`name` is the model that was asked for, and `model` the one that answered. Either may be unknown."""

    model: str | None = None
    provider: str | None = None
    messages: list[Message] = []
    """The prompt without the messages that it shares with earlier calls; `Trace.prompts` puts it together."""
    extends: tuple[int, int] | None = None
    """The id of an earlier call, and how many leading messages are shared with it."""
    reused: tuple[Reused, ...] = ()
    """The other messages that are shared, in their order."""
    output: Message | None = None
    usage: Usage | None = None
    """None when unknown."""
    cost_usd: float | None = None
    """None when unknown."""
    output_cost_usd: float | None = None
    """The part of `cost_usd` that the output tokens cost."""
    priced_as: str | None = None
    """The price table's entry, `"pricing"` for the user's own rates, `"provider"` for `billed_usd`, or `"estimate"`."""
    lacks_fees: bool = False
    """The provider ran a tool whose fee is unknown, so the call cost at least `cost_usd`."""
    billed_usd: float | None = None
    """What the provider says that it charged."""
    host: str | None = None
    """Where the request went, if it was seen on the wire."""
    tier: str | None = None
    finish_reason: str | None = None
    source: str | None = None
    """The middleware that made the call, one of NOT_STEPS, else None."""
    cached: bool = False
    """Answered by the agent's own LLM cache, so it cost nothing."""
    replayed: bool = False
    """Answered from a recording: it counts towards what the agent costs, but this run did not pay for it."""
    recorded_ms: float = 0.0
    """How long a replayed call took when it was recorded. A time budget counts that."""
    parameters: Any = None
    """The invocation parameters with the tools' schemas, packed. `Trace.value` unpacks them."""

    @property
    def is_step(self) -> bool:
        return self.source not in NOT_STEPS

    def prompt_parts(self) -> Iterator[Message | Reused]:
        """The prompt in its order: the call's own messages, and references to those of earlier calls."""
        if self.extends:
            yield Reused(before=0, call=self.extends[0], start=0, count=self.extends[1])
        done = 0
        for reused in self.reused:
            yield from self.messages[done : reused.before]
            yield reused
            done = reused.before
        yield from self.messages[done:]


ToolStatus = Literal["ok", "failed", "invalid", "interrupted", "not_run", "blocked", "forbidden"]


class ToolCall(Span, kw_only=True, tag="tool"):
    args: dict[str, Any] = {}
    """As the model sent them, before any coercion or defaults."""
    output: Any = None
    status: ToolStatus = "ok"
    """`not_run`: asked for, and nothing came of it. `blocked`: the attempt was stopped first, so it is not a step.

    `forbidden`: the case forbids it, and the attempt was stopped before it ran.
    """
    call_id: str | None = None
    requested_by: int | None = None
    """The id of the model call that asked for it. Calls that share one are parallel, and have no order."""
    executions: int = 1
    """0 if the tool itself never started, and more than 1 if it was retried."""
    executed_args: dict[str, Any] | None = None
    """Set when the tool was given other arguments than were asked for."""
    provider_side: bool = False
    is_unobserved: bool = False
    """Only the model's request was seen, and perhaps a result in a later prompt. It may have run, or failed, unseen."""
    is_rejected: bool = False
    """The tool's schema refused its arguments."""
    mocked: bool = False
    """A mock answered it, or at least one of its executions."""
    replayed: bool = False
    recorded_ms: float = 0.0
    """As for a model call."""

    @property
    def remarks(self) -> list[str]:
        """What a report says beside it. Empty for a call that simply ran."""
        status = self.status.replace("_", " ")
        if self.status == "forbidden":
            status = "forbidden, stopped"
        elif self.status == "not_run" and self.is_unobserved:
            status = "no result seen"
        elif self.is_rejected:
            status = "arguments rejected"
        said = {status: self.status != "ok", "mocked": self.mocked, "replayed": self.replayed}
        return [remark for remark, applies in said.items() if applies]


AnySpan = ModelCall | ToolCall | Retrieval | Node


class Runnable(Struct, omit_defaults=True, gc=False):
    """One run that LangChain reported. Only a LangSmith evaluator sees these, as `child_runs`."""

    name: str
    parent: int | None = None
    """Its position among the trace's `runnables`."""
    span: int | None = None
    """The id of its span. A graph, a sequence, a prompt or a parser has none."""
    run_type: str = "chain"
    tags: tuple[str, ...] = ()
    turn: int = 0
    start_ms: float = 0.0
    end_ms: float | None = None
    error: str | None = None
    input: Any = None
    """Packed, as is `output`."""
    output: Any = None


class Trace(Struct, omit_defaults=True, repr_omit_defaults=True, frozen=True, gc=False):
    spans: tuple[AnySpan, ...] = ()
    """In the order in which they began; a tool call stands where the model asked for it."""
    notes: tuple[str, ...] = ()
    """What a reader needs to know to trust the figures."""
    tools_hidden: bool = False
    """There is evidence of tool calls that the trace does not hold, so their absence proves nothing."""
    outputs: tuple[Any, ...] = ()
    """Each turn's whole output, packed, where that is more than the answer's plain form. Otherwise None, or empty."""
    values: tuple[Any, ...] = ()
    """The table that packed values refer to."""
    why_tools_hidden: str | None = None
    """With the remedy."""
    known_tools: tuple[str, ...] = ()
    """The names of the agent's tools, where its adapter can list them. A model need not be offered them all."""
    runnables: tuple[Runnable, ...] | None = ()
    """None if there were some without a span, and they were not kept since no scorer asked for the `run`."""

    @property
    def model_calls(self) -> list[ModelCall]:
        return [span for span in self.spans if isinstance(span, ModelCall)]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The trajectory: every call that was made or attempted, failed ones included."""
        return [span for span in self.spans if isinstance(span, ToolCall) and span.status != "blocked"]

    @property
    def retrievals(self) -> list[Retrieval]:
        """Each search as the agent got it, without the candidates of a retriever that wraps others."""
        spans = {span.id: span for span in self.spans if isinstance(span, Retrieval)}
        return [span for span in spans.values() if not span.is_candidate and span.parent not in spans]

    @property
    def recorded_ms(self) -> float:
        """How long the replayed calls took when they were recorded."""
        return sum(span.recorded_ms for span in self.spans if isinstance(span, ModelCall | ToolCall))

    def of_turn(self, turn: int) -> "Trace":
        spans = self._standing_alone([span for span in self.spans if span.turn == turn])
        # The texts that the table refers to may be in other turns' calls.
        values = tuple(map(self._with_text, self.values))
        runnables = self.runnables and _of_turn(self.runnables, turn)
        return replace(self, spans=spans, outputs=self.outputs[turn : turn + 1], values=values, runnables=runnables)

    def value(self, packed: object, rebuild: Rebuild | None = None) -> Any:
        """A node's `output`, a model call's `parameters` or one of `outputs`, as plain data."""
        return unpack(packed, self.values, self._text, rebuild)

    def _standing_alone(self, spans: list[AnySpan]) -> tuple[AnySpan, ...]:
        """A call that shares messages with one that is not among `spans` gets its whole prompt."""
        ids = {span.id for span in spans}
        prompts: dict[int, list[Message]] = {}
        for index, span in enumerate(spans):
            if not isinstance(span, ModelCall):
                continue
            if any(isinstance(part, Reused) and part.call not in ids for part in span.prompt_parts()):
                prompts = prompts or self.prompts()
                spans[index] = replace(span, messages=prompts[span.id], extends=None, reused=())
        return tuple(spans)

    def _with_text(self, entry: object) -> object:
        if isinstance(entry, dict) and CUT in entry:
            return {CUT: self._with_text(entry[CUT])}
        if isinstance(entry, dict) and TEXT in entry:
            return self._text(*entry[TEXT])
        return entry

    def _cut_entry(self, entry: object) -> object:
        text = self._with_text(entry)
        if not (isinstance(text, str) and len(text) > MAX_PAYLOAD):
            return entry
        return {CUT: _cut(text) if text is entry else entry}

    def _text(self, span_id: int, position: int) -> object:
        call = self.spans[bisect_left(self.spans, span_id, key=attrgetter("id"))]
        assert isinstance(call, ModelCall)
        message = call.output if position < 0 else call.messages[position]
        return message and message["content"]

    def prompts(self) -> dict[int, list[Message]]:
        """The whole prompt of each model call, by span id. A message that several have is one object."""
        prompts: dict[int, list[Message]] = {}
        for call in self.model_calls:
            prompt = prompts[call.id] = []
            for part in call.prompt_parts():
                if isinstance(part, Reused):
                    prompt += prompts[part.call][part.start : part.start + part.count]
                else:
                    prompt.append(part)
        return prompts

    def cut(self) -> "Trace":
        """With each message, tool result, document and kept text cut to MAX_PAYLOAD characters, visibly."""
        if not (self.spans or self.values):
            return self
        return replace(self, spans=tuple(map(_cut_span, self.spans)), values=tuple(map(self._cut_entry, self.values)))


def _of_turn(runnables: tuple[Runnable, ...], turn: int) -> tuple[Runnable, ...]:
    kept = [position for position, each in enumerate(runnables) if each.turn == turn]
    moved: dict[int | None, int] = {old: new for new, old in enumerate(kept)}
    return tuple(replace(runnables[old], parent=moved.get(runnables[old].parent)) for old in kept)


def _cut_span(span: AnySpan) -> AnySpan:
    if isinstance(span, Node):
        return span
    if isinstance(span, ModelCall):
        output = span.output and _cut_message(span.output)
        return replace(span, messages=[_cut_message(message) for message in span.messages], output=output)
    if isinstance(span, Retrieval) and isinstance(span.output, list):
        return replace(span, output=[_cut_document(item) for item in span.output])
    return replace(span, output=_cut(span.output))


def _cut_document(item: object) -> object:
    if not (isinstance(item, dict) and "page_content" in item):
        return _cut(item)
    metadata = {key: _cut(value) for key, value in (item.get("metadata") or {}).items()}
    return {**item, "page_content": _cut(item["page_content"]), "metadata": metadata}


def _cut_message(message: Message) -> Message:
    return {**message, "content": _cut(message["content"])}


def _cut(payload: object) -> object:
    text = as_text(payload)
    is_cut = len(text) < MAX_PAYLOAD + 100 and text.startswith("… [", MAX_PAYLOAD) and text.endswith(CUT_MARK)
    return payload if len(text) <= MAX_PAYLOAD or is_cut else shorten(text, MAX_PAYLOAD)
