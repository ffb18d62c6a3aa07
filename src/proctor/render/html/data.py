"""What the page's script reads: a row for each case, and its details. All wording is done here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from msgspec import UNSET

from ..._util.values import scrub
from ...analysis.snapshot import usual_attempt
from ...model.case import LIMITS, TestCase, Turn
from ...model.comparison import Comparison
from ...model.expectations import Expectations
from ...model.result import ERROR_STATUSES, NOTHING, CaseResult, Score
from ...model.trace import MAX_PAYLOAD, AnySpan, Trace
from .. import figures
from ..cases import LABELS, Attempts, call_text, capped, label_text, state_changes, tool_calls
from ..figures import one_line, visible
from .against import Against
from .steps import Data, Texts, ending, model_calls, text_of, timeline

MAX_DOCUMENTS = 20
MAX_CHANGES = 200
MAX_EXPECTED_ARGUMENT = 2_000
MAX_SEARCHED = 300
"""Of the input and of the answer. Rows are parsed when the page opens, so they must stay small."""

_NO_BASELINE_PROMPTS = "Prompts are not compared, since that takes the baseline's run folder."
_BRIEF = "To keep this file small, these steps cannot be opened. To read them, use `proctor view` or `proctor show`."


class Entries:
    """Gives the row and the details of any one case of a run, and reads no other."""

    def __init__(self, comparison: Comparison | None = None, confirmations: Iterable[CaseResult] = ()) -> None:
        names = ("added", "edited", "fixed", "broke") if comparison else ()
        self._moves = {case_id: name for name in names for case_id in getattr(comparison, name)}
        self._flips = {flip.case_id: flip for flip in comparison.flips} if comparison else {}
        self._confirmations = defaultdict(list)
        for result in confirmations:
            self._confirmations[result.case_id].append(result)

    def row(self, attempts: Attempts, case: TestCase | None) -> Data:
        return _row(attempts, case) | {"move": self._moves.get(attempts.id)}

    def details(
        self, attempts: Attempts, case: TestCase | None, baseline: Sequence[CaseResult] = (), *, is_brief: bool = False
    ) -> Data:
        """`baseline` is the baseline's attempts at this case. Brief details list the steps without their texts."""
        texts = Texts()
        flip = self._flips.get(attempts.id)
        base = usual_attempt(baseline) if baseline else None
        against = Against(flip, base)
        usual = usual_attempt(attempts.results)
        shown = []
        for group in (attempts.results, self._confirmations.get(attempts.id, ())):
            for number, result in enumerate(group, 1):
                attempt = attempt_details(number, result, case, None if is_brief else texts)
                if is_brief and result.trace.spans:
                    attempt["notes"].append(_BRIEF)
                elif flip and not base and result.model_calls:
                    attempt["notes"].append(_NO_BASELINE_PROMPTS)
                shown.append(attempt | {"against": against.of(result, is_usual=result is usual)})
        base_calls = model_calls(base.trace, texts) if base and not is_brief else None
        return {
            "attempts": shown,
            "about": about_case(case) if case else [],
            "baseline_calls": base_calls,
            "texts": list(texts.texts),
            "messages": list(texts.messages),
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
        "has_error": any(result.status in ERROR_STATUSES for result in results),
        "line": reasons[0] if reasons else question,
        "text": "\n".join(
            [*reasons[1:], question * bool(reasons), text_of(typical.actual_output, MAX_SEARCHED), *tools]
        ),
        # Each figure is its value for sorting, None if unknown, and its text.
        "score": (None, "none") if typical.status == "collected" else (score, figures.score(score)),
        "steps": (fmean(steps), f"{round(fmean(steps), 1):g}") if steps else (None, "unknown"),
        "tokens": _figure(spend.tokens, figures.tokens(spend)),
        "cost": _figure(spend.cost_usd, figures.cost(spend)),
        "latency": (fmean(times), figures.duration(fmean(times))) if times else (None, results[0].why_no_latency),
    }


def _figure(known: float, text: str) -> tuple[float | None, str]:
    """One that is "at least" so much is sorted by that."""
    return None if text == "unknown" else known, text


def brief_question(case: TestCase) -> str:
    return one_line(text_of(_question(case), MAX_SEARCHED, None), 2 * MAX_SEARCHED)


def brief_answer(result: CaseResult) -> str:
    return text_of(result.answer if result.answered else result.error, MAX_SEARCHED, None)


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
    return [(label, text_of(value)) for label, value in parts.items() if value]


def attempt_details(number: int, result: CaseResult, case: TestCase | None, texts: Texts | None) -> Data:
    return {
        "name": f"{'Confirmation' if result.confirmation else 'Attempt'} {number}",
        "status": result.status,
        "label": LABELS[result.status],
        "facts": _facts(result),
        "error": result.error and visible(result.error, MAX_PAYLOAD),
        "traceback": result.traceback and visible(result.traceback, MAX_PAYLOAD),
        "scores": [_score(name, score) for name, score in result.scores.items()],
        "exchanges": list(_exchanges(result, case)),
        "state": _state(result, case),
        "spans": timeline(result, texts),
        "calls": model_calls(result.trace, texts) if texts else [],
        "ending": ending(result) if result.trace.spans else None,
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
        "reason": visible(": ".join(filter(None, (label_text(score), score.with_label().reason))), MAX_PAYLOAD),
    }


def _state(result: CaseResult, case: TestCase | None) -> Data | None:
    expected = [("Final state has", text_of(case.expected_state))] if case and case.expected_state else []
    actual = []
    if changes := state_changes(result, MAX_CHANGES, width=500):
        actual = [("The agent changed", "\n".join(changes))]
    elif result.state and result.state.source == "graph":
        actual = [("The graph's final state", text_of(result.final_state))]
    return {"title": "State", "input": None, "expected": expected, "actual": actual} if expected or actual else None


def _exchanges(result: CaseResult, case: TestCase | None) -> Iterator[Data]:
    """Each turn of a conversation, then the case as a whole."""
    reply = result.actual_output if result.answered else UNSET
    turns = list(_turns(result, case.turns if case else ()))
    yield from turns
    if not turns:
        yield _exchange("Input", _question(case) if case else UNSET, case, reply, result.trace)
    elif case and _expected(case):
        yield _exchange("Whole conversation", UNSET, case, reply, result.trace)


def _turns(result: CaseResult, written: Sequence[Turn]) -> Iterator[Data]:
    spans: defaultdict[int, list[AnySpan]] = defaultdict(list)
    for span in result.trace.spans:
        spans[span.turn].append(span)
    said, failed = list(result.conversation), result.failed_turn
    if failed and failed.number > len(said):
        said.append((failed.input, UNSET))
    said += [(turn.input_data, UNSET) for turn in written[len(said) :]]
    for index, (question, reply) in enumerate(said):
        number = index + 1
        wanted = written[index] if index < len(written) else None
        turn = _exchange(f"Turn {number}", question, wanted, reply, Trace(tuple(spans[index])))
        turn["turn"] = number
        if failed and number == failed.number:
            turn["actual"].append((LABELS[result.status].capitalize(), text_of(result.error)))
            turn["problem"] = LABELS[result.status]
        elif reply is UNSET:
            turn["title"] += ", not reached" if failed else ", no reply recorded"
        yield turn


def _exchange(title: str, question: Any, wanted: TestCase | Turn | None, reply: Any, trace: Trace) -> Data:
    documents = (document for retrieval in trace.retrievals for document in retrieval.documents)
    names = dict.fromkeys(one_line(name) for each in documents if (name := each.source or each.id))
    has_expected_arguments = wanted and any(call.args for call in wanted.tools or ())
    calls = tool_calls(trace, MAX_EXPECTED_ARGUMENT) if has_expected_arguments else tool_calls(trace)
    lists = {"Tool calls": calls, "Documents": capped(list(names), MAX_DOCUMENTS)}
    work = [(label, "\n".join(lines)) for label, lines in lists.items() if lines]
    return {
        "title": title,
        "input": None if question is UNSET else text_of(question),
        "expected": _expected(wanted) if wanted else [],
        "actual": [_answer(reply)] * (reply is not UNSET) + work,
    }


def _answer(value: Any) -> tuple[str, str]:
    """The label tells 42 from "42"."""
    return "Answer" if isinstance(value, str) else f"Answer ({one_line(type(value).__name__)})", text_of(value)


def _expected(wanted: TestCase | Turn) -> list[tuple[str, str]]:
    answer = [] if wanted.expected_output is UNSET else [_answer(wanted.expected_output)]
    lists = {
        "Accepted answers": [text_of(each) for each in wanted.accepted],
        "Contains": wanted.contains,
        "Does not contain": wanted.not_contains,
        "Tool calls": _expected_calls(wanted),
        "Forbidden tools": wanted.forbidden_tools,
        "Nodes": wanted.nodes,
        "Documents": wanted.documents,
    }
    return answer + [(label, text_of("\n".join(lines))) for label, lines in lists.items() if lines]


def _expected_calls(wanted: Expectations) -> list[str]:
    if wanted.tools == ():
        return ["none"]
    return [
        call_text(call, MAX_EXPECTED_ARGUMENT) + call.conditions + _position(call.index) for call in wanted.tools or ()
    ]


def _position(index: int | None) -> str:
    return "" if index is None else f" at index {index}"
