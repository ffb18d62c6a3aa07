"""A trace as the page draws it. Steps name their texts and messages by number, so that each is stored once."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ..._util.values import plain, scrub
from ...analysis.outline import steps_of
from ...model.result import CaseResult, Spend
from ...model.trace import MAX_PAYLOAD, Message, ModelCall, Retrieval, Reused, Span, ToolCall, Trace
from .. import figures
from ..cases import LABELS, call_text
from ..figures import count, one_line, visible

Data = dict[str, Any]


def text_of(value: object, limit: int = MAX_PAYLOAD, indent: int | None = 2) -> str:
    data = plain(value)
    return visible(data if isinstance(data, str) else json.dumps(scrub(data), ensure_ascii=False, indent=indent), limit)


class Texts:
    """The texts and the messages of one case, over all its attempts and the baseline's. Each maps to its number."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self.messages: dict[tuple[str, int], int] = {}
        """A role and a text. Call ids are left out, as they differ between any two runs."""

    def text(self, value: object) -> int:
        return self.texts.setdefault(text_of(value), len(self.texts))

    def message(self, role: str, value: object) -> int:
        return self.messages.setdefault((one_line(role), self.text(value)), len(self.messages))

    def chat_message(self, message: Message) -> int:
        functions = (call["function"] for call in message.get("tool_calls", ()))
        calls = [f"calls {function['name']} {function['arguments']}" for function in functions]
        content = message["content"] or ""
        if calls:
            content = "\n".join(filter(None, (text_of(content), *calls)))
        return self.message(message["role"], content)


def model_calls(trace: Trace, texts: Texts) -> list[Data]:
    """What each model call was sent. A part of a prompt is a message, or `(call, start, count)` of an earlier one."""
    steps = _step_numbers(trace)
    positions: dict[int, int] = {}
    settings: dict[str, int] = {}
    seen: Counter[tuple[int, bool]] = Counter()
    calls = []
    for position, call in enumerate(trace.model_calls):
        prompt = [
            (positions[part.call], part.start, part.count) if isinstance(part, Reused) else texts.chat_message(part)
            for part in call.prompt_parts()
        ]
        positions[call.id] = position
        packed = repr(call.parameters)
        if call.parameters is not None and packed not in settings:
            settings[packed] = texts.message("parameters and tools", trace.value(call.parameters))
        seen[call.turn, call.is_step] += 1
        calls.append(
            {
                "step": steps.get(id(call)),
                # Calls of two attempts are compared when they have the same place.
                "place": f"{call.turn}.{seen[call.turn, True]}" if call.is_step else None,
                "settings": settings.get(packed),
                "prompt": prompt,
                "reply": texts.chat_message(call.output) if call.output else None,
            }
        )
    return calls


def timeline(result: CaseResult, texts: Texts | None) -> list[Data]:
    """A row for each span. Without `texts`, none can be opened."""
    spans = result.trace.spans
    end = max((span.end_ms or span.start_ms for span in spans), default=0)
    total = max(end, result.latency_ms) or 1
    is_untimed = bool(result.why_no_latency)
    steps = _step_numbers(result.trace)
    calls = {id(call): position for position, call in enumerate(result.trace.model_calls)} if texts else {}
    rows = []
    for index, (span, depth) in enumerate(_nested(spans)):
        ran = not isinstance(span, ToolCall) or span.executions > 0
        ms = (total if span.end_ms is None else span.end_ms) - span.start_ms if ran else 0
        time = "" if is_untimed or not ran else "never ended" if span.end_ms is None else figures.duration(ms)
        bar = (index / len(spans), 1 / len(spans)) if is_untimed else (span.start_ms / total, ms / total)
        remarks = span.remarks if isinstance(span, ToolCall) else ["failed"] if span.error else []
        rows.append(
            {
                "kind": span.__struct_config__.tag,
                "name": call_text(span) if isinstance(span, ToolCall) else one_line(span.name),
                "step": steps.get(id(span)),
                "turn": span.turn + 1,
                "call": calls.get(id(span)),
                "problem": ", ".join(remarks) or None,
                "depth": depth,
                "bar": [round(share, 4) for share in bar],
                "time": time,
                "parts": _numbered(_parts(span), texts) if texts else [],
            }
        )
    return rows


def ending(result: CaseResult) -> Data:
    """The last step, as a comparison counts them."""
    return {
        "kind": "answer" if result.answered else LABELS[result.status].lower(),
        "name": one_line(text_of(result.answer if result.answered else result.error or "", 200, None)),
        "step": len(_step_numbers(result.trace)) + 1,
    }


def _step_numbers(trace: Trace) -> dict[int, int]:
    return {id(span): number for number, span in enumerate(steps_of(trace), 1)}


def _numbered(parts: Data, texts: Texts) -> list[tuple[str, int]]:
    return [(label, texts.text(value)) for label, value in parts.items() if value is not None]


def _nested(spans: Sequence[Span]) -> Iterator[tuple[Span, int]]:
    """Each span after the one that encloses it, with its depth. A trace lists a tool call before its graph node."""
    ids = {span.id for span in spans}
    children = defaultdict(list)
    for span in reversed(spans):
        children[span.parent if span.parent in ids else None].append(span)
    waiting = [(span, 0) for span in children.pop(None, ())]
    while waiting:
        span, depth = waiting.pop()
        yield span, depth
        waiting += [(child, depth + 1) for child in children.pop(span.id, ())]


def _parts(span: Span) -> Data:
    parts = {"Agent": span.agent, "Error": span.error}
    if isinstance(span, ToolCall):
        return parts | {"Arguments": span.args, "Run with": span.executed_args, "Result": span.output}
    if isinstance(span, Retrieval):
        if not isinstance(span.output, list):
            return parts | {"Query": span.query, "Result": span.output}
        found = count(len(span.output), "candidate" if span.is_candidate else "document")
        return parts | {"Query": span.query or None, "Found": found} | dict(_documents(span))
    if isinstance(span, ModelCall):
        spend = Spend.of([span])
        return parts | {"Usage": f"tokens {figures.tokens(spend)}, cost {figures.cost(spend)}"}
    return parts


def _documents(retrieval: Retrieval) -> Iterator[tuple[str, str]]:
    for rank, document in enumerate(retrieval.documents, 1):
        score = None if document.score is None else f"score {document.score:.3g}"
        names = dict.fromkeys(filter(None, (document.id, document.source, score)))
        yield one_line(f"{rank}. {', '.join(names)}"), document.text
