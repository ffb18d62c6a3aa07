"""What the page's script reads: a row for each case, and its details. All wording is done here."""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import Any

from msgspec import UNSET

from ..._util.values import plain, scrub, to_json
from ...model.case import LIMITS, Expectations, TestCase, Turn
from ...model.comparison import Comparison
from ...model.report import Report
from ...model.result import NOTHING, CaseResult, Score, Spend
from ...model.trace import AnySpan, Message, ModelCall, Retrieval, Reused, Span, ToolCall, Trace
from .. import figures
from ..cases import LABELS, Attempts, by_case, call_text, capped, label_text, state_changes, tool_calls
from ..figures import count, one_line, visible
from .plots import Plots

BATCH = 50
MAX_DOCUMENTS = 20
MAX_TEXT = 20_000
MAX_CHANGES = 200
MAX_SEARCHED = 300
"""Of the input and of the answer. Rows are parsed when the page opens, so they must stay small."""

Data = dict[str, Any]


def batches(report: Report, plots: Plots) -> Iterator[tuple[list[Data], str]]:
    """Rows with their compressed details. A row's `pack` and `slot` say which batch has them, and where."""
    entries = _entries(report, plots)
    for pack, batch in enumerate(iter(lambda: list(islice(entries, BATCH)), [])):
        rows = [row | {"pack": pack, "slot": slot} for slot, (row, _) in enumerate(batch)]
        yield rows, base64.b64encode(zlib.compress(to_json([details for _, details in batch]))).decode()


def _entries(report: Report, plots: Plots) -> Iterator[tuple[Data, Data]]:
    entries = Entries(report.comparison, report.confirmations)
    unread = iter(report.cases)
    for attempts in by_case(report.case_results):
        case = next((case for case in unread if case.case_id == attempts.id), None)
        for result in attempts.results:
            plots.add(result)
        yield entries.row(attempts, case), entries.details(attempts, case)


class Entries:
    """Gives the row and the details of any one case of a run, and reads no other."""

    def __init__(self, comparison: Comparison | None = None, confirmations: Iterable[CaseResult] = ()) -> None:
        names = ("added", "edited", "fixed", "broke") if comparison else ()
        self._moves = {case_id: name for name in names for case_id in getattr(comparison, name)}
        self._confirmations = defaultdict(list)
        for result in confirmations:
            self._confirmations[result.case_id].append(result)

    def row(self, attempts: Attempts, case: TestCase | None) -> Data:
        return _row(attempts, case) | {"move": self._moves.get(attempts.id)}

    def details(self, attempts: Attempts, case: TestCase | None) -> Data:
        numbered = (*enumerate(attempts.results, 1), *enumerate(self._confirmations.get(attempts.id, ()), 1))
        return {
            "attempts": [attempt_details(number, result, case) for number, result in numbered],
            "about": about_case(case) if case else [],
        }


def exact_id(case_id: str) -> str:
    """As a run folder has it: whole, but with no secret."""
    return str(scrub(case_id))


def _row(attempts: Attempts, case: TestCase | None) -> Data:
    results, typical = attempts.results, attempts.typical
    spend = figures.mean_spend(sum((result.spend for result in results), NOTHING), len(results))
    steps = [result.steps_taken for result in results if result.steps_known]
    times = [result.latency_ms for result in results if not result.why_no_latency]
    score = fmean([result.correctness_score for result in results])
    question = brief_question(case) if case else ""
    reasons = attempts.reasons()
    tools = dict.fromkeys(one_line(call.name) for result in results for call in result.tool_calls)
    return {
        "id": exact_id(attempts.id),
        "name": one_line(attempts.id),
        "category": one_line(typical.category),
        "status": attempts.status,
        "label": attempts.label,
        "line": reasons[0] if reasons else question,
        "text": "\n".join([*reasons[1:], question * bool(reasons), _text(typical.actual_output, MAX_SEARCHED), *tools]),
        # Each figure is its value for sorting, None if unknown, and its text.
        "score": (None, "none") if typical.status == "collected" else (score, figures.score(score)),
        "steps": (fmean(steps), f"{round(fmean(steps), 1):g}") if steps else (None, "unknown"),
        "tokens": (None if spend.uncounted_calls else spend.tokens, figures.tokens(spend)),
        "cost": (None if spend.unpriced_calls else spend.cost_usd, figures.cost(spend)),
        "latency": (fmean(times), figures.duration(fmean(times))) if times else (None, results[0].why_no_latency),
    }


def brief_question(case: TestCase) -> str:
    return one_line(_text(_question(case), MAX_SEARCHED, None), 2 * MAX_SEARCHED)


def brief_answer(result: CaseResult) -> str:
    return _text(result.answer if result.answered else result.error, MAX_SEARCHED, None)


def _question(case: TestCase) -> Any:
    if case.turns:
        return case.turns[0].input_data
    return case.goal if case.input_data is UNSET else case.question


def about_case(case: TestCase) -> list[tuple[str, str]]:
    parts = {
        "Simulated user's goal": case.goal,
        "Rubric": case.rubric,
        "Limits": ", ".join(f"{name}={value}" for name in LIMITS if (value := getattr(case, name)) is not None),
        "Must pass": case.must_pass,
        "Not checked": ", ".join(case.unchecked),
        "Metadata": case.metadata,
    }
    return [(label, _text(value)) for label, value in parts.items() if value]


def attempt_details(number: int, result: CaseResult, case: TestCase | None) -> Data:
    return {
        "name": f"{'Confirmation' if result.confirmation else 'Attempt'} {number}",
        "number": number,
        "repeat": result.repeat,
        "is_confirmation": result.confirmation,
        "status": result.status,
        "label": LABELS[result.status],
        "facts": _facts(result),
        "error": result.error and visible(result.error, MAX_TEXT),
        "traceback": result.traceback and visible(result.traceback, MAX_TEXT),
        "scores": [_score(name, score) for name, score in result.scores.items()],
        "exchanges": list(_exchanges(result, case)),
        "state": _state(result, case),
        "spans": _timeline(result),
        "notes": [visible(note) for note in result.trace.notes]
        + ["Calls were replayed, so the timeline shows their order and not their times."] * result.replayed,
    }


def _facts(result: CaseResult) -> list[tuple[str, str]]:
    facts = {
        "Steps": str(result.steps_taken) if result.steps_known else "unknown",
        "Tokens": figures.tokens(result.spend),
        "Cost": figures.cost(result.spend),
        "Latency": result.why_no_latency or figures.duration(result.latency_ms),
        "Judge": result.judge_spend != NOTHING and figures.cost(result.judge_spend),
        "Simulated user": result.user_spend != NOTHING and figures.cost(result.user_spend),
        "Fixture": result.fixture and one_line(result.fixture),
        "Retries": result.retries,
        "Reruns": result.reruns,
    }
    return [(label, str(value)) for label, value in facts.items() if value]


def _score(name: str, score: Score) -> Data:
    unscored = "error" if score.passed is False else "label"
    return {
        "name": one_line(name),
        "value": unscored if score.value is None else figures.score(score.value),
        "status": {True: "passed", False: "failed", None: "none"}[score.passed],
        "reason": visible(": ".join(filter(None, (label_text(score), score.with_label().reason))), MAX_TEXT),
    }


def _state(result: CaseResult, case: TestCase | None) -> Data | None:
    expected = [("Final state has", _text(case.expected_state))] if case and case.expected_state else []
    actual = []
    if changes := state_changes(result, MAX_CHANGES, width=500):
        actual = [("The agent changed", "\n".join(changes))]
    elif result.state and result.state.source == "graph":
        actual = [("The graph's final state", _text(result.final_state))]
    return {"title": "State", "input": None, "expected": expected, "actual": actual} if expected or actual else None


def _exchanges(result: CaseResult, case: TestCase | None) -> Iterator[Data]:
    """Each turn of a conversation, then the case as a whole."""
    turns = case.turns if case else ()
    spans: defaultdict[int, list[AnySpan]] = defaultdict(list)
    for span in result.trace.spans:
        spans[span.turn].append(span)
    for index, (question, reply) in enumerate(result.conversation):
        turn = turns[index] if index < len(turns) else None
        yield _exchange(f"Turn {index + 1}", question, turn, reply, Trace(tuple(spans[index])))
    if not result.conversation:
        reply = result.actual_output if result.answered else UNSET
        yield _exchange("Input", _question(case) if case else UNSET, case, reply, result.trace)
    elif case and _expected(case):
        yield _exchange("Whole conversation", UNSET, case, result.actual_output, result.trace)


def _exchange(title: str, question: Any, wanted: TestCase | Turn | None, reply: Any, trace: Trace) -> Data:
    documents = (document for retrieval in trace.retrievals for document in retrieval.documents)
    names = dict.fromkeys(one_line(name) for each in documents if (name := each.source or each.id))
    lists = {"Tool calls": tool_calls(trace), "Documents": capped(list(names), MAX_DOCUMENTS)}
    work = [(label, "\n".join(lines)) for label, lines in lists.items() if lines]
    return {
        "title": title,
        "input": None if question is UNSET else _text(question),
        "expected": _expected(wanted) if wanted else [],
        "actual": [_answer(reply)] * (reply is not UNSET) + work,
    }


def _answer(value: Any) -> tuple[str, str]:
    """The label tells 42 from "42"."""
    return "Answer" if isinstance(value, str) else f"Answer ({one_line(type(value).__name__)})", _text(value)


def _expected(wanted: TestCase | Turn) -> list[tuple[str, str]]:
    answer = [] if wanted.expected_output is UNSET else [_answer(wanted.expected_output)]
    lists = {
        "Accepted answers": [_text(each) for each in wanted.accepted],
        "Contains": wanted.contains,
        "Does not contain": wanted.not_contains,
        "Tool calls": _expected_calls(wanted),
        "Forbidden tools": wanted.forbidden_tools,
        "Nodes": wanted.nodes,
        "Documents": wanted.documents,
    }
    return answer + [(label, _text("\n".join(lines))) for label, lines in lists.items() if lines]


def _expected_calls(wanted: Expectations) -> list[str]:
    if wanted.tools == ():
        return ["none"]
    return [call_text(call) + call.conditions + _position(call.index) for call in wanted.tools or ()]


def _position(index: int | None) -> str:
    return "" if index is None else f" at index {index}"


def _timeline(result: CaseResult) -> list[Data]:
    spans = result.trace.spans
    end = max((span.end_ms or span.start_ms for span in spans), default=0)
    total = max(end, result.latency_ms) or 1
    is_untimed = bool(result.why_no_latency)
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
                "problem": ", ".join(remarks) or None,
                "depth": depth,
                "bar": [round(share, 4) for share in bar],
                "time": time,
                "parts": [(label, _text(value)) for label, value in _parts(span).items() if value is not None],
            }
        )
    return rows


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
        prompt = list(span.prompt_parts())
        label = "Prompt"
        if span.extends:
            label = f"Prompt, after {count(span.extends[1], 'earlier message')}"
            del prompt[0]
        return parts | {
            "Usage": f"tokens {figures.tokens(spend)}, cost {figures.cost(spend)}",
            label: "\n\n".join(map(_message, prompt)) or None,
            "Reply": span.output and _message(span.output),
        }
    return parts


def _documents(retrieval: Retrieval) -> Iterator[tuple[str, str]]:
    for rank, document in enumerate(retrieval.documents, 1):
        score = None if document.score is None else f"score {document.score:.3g}"
        names = dict.fromkeys(filter(None, (document.id, document.source, score)))
        yield one_line(f"{rank}. {', '.join(names)}"), document.text


def _message(message: Message | Reused) -> str:
    if isinstance(message, Reused):
        return f"({count(message.count, 'message')} from an earlier prompt)"
    content = [_text(message["content"])] if message["content"] else []
    functions = (call["function"] for call in message.get("tool_calls", ()))
    calls = [f"calls {function['name']} {function['arguments']}" for function in functions]
    return f"{message['role']}: " + "\n".join(content + calls)


def _text(value: Any, limit: int = MAX_TEXT, indent: int | None = 2) -> str:
    data = plain(value)
    return visible(data if isinstance(data, str) else json.dumps(scrub(data), ensure_ascii=False, indent=indent), limit)
