"""One case for a terminal. It lays out the details that the page shows, which are already safe to print."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import UNSET

from .._util.values import as_text
from ..model.case import TestCase
from ..model.label import AttemptKey, Label
from ..model.result import CaseResult
from .figures import one_line
from .html.data import about_case, attempt_details
from .html.steps import Data, Texts, text_of
from .screen import BOLD, DIM, GREEN, RED, Screen, paint
from .text import mark

MAX_BRIEF = 1_000


def transcript(
    case: TestCase,
    results: list[CaseResult],
    labels: Mapping[AttemptKey, Label],
    *,
    is_full: bool,
    color: bool,
    width: int | None,
) -> str:
    screen = Screen(width)
    screen.heading(one_line(case.case_id))
    _parts(screen, "  ", about_case(case), is_full)
    numbers: Counter[bool] = Counter()
    for result in results:
        numbers[result.confirmation] += 1
        texts = Texts()
        _attempt(screen, attempt_details(numbers[result.confirmation], result, case, texts), texts, is_full)
        if label := labels.get(AttemptKey.of(case, result)):
            _label(screen, label, is_full)
    return screen.text(color)


def _label(screen: Screen, label: Label, is_full: bool) -> None:
    screen.heading("Label")
    if label.passed is not None:
        screen.prose("  ", paint("pass", GREEN) if label.passed else paint("fail", RED))
    parts = [("Note", label.note)] if label.note else []
    if label.correction is not UNSET:
        title = f"Corrected answer, turn {label.turn}" if label.turn else "Corrected answer"
        parts.append((title, as_text(label.correction)))
    _parts(screen, "  ", [(title, text_of(text)) for title, text in parts], is_full)


def _attempt(screen: Screen, attempt: Data, texts: Texts, is_full: bool) -> None:
    screen.gap()
    facts = [f"{label.lower()} {value}" for label, value in attempt["facts"]]
    screen.flow("", [paint(attempt["name"], BOLD), mark(attempt["status"]), *facts])
    for exchange in filter(None, (*attempt["exchanges"], attempt["state"])):
        screen.heading(exchange["title"] if exchange["title"] != "Input" else "Conversation")
        said = [] if exchange["input"] is None else [("User", exchange["input"])]
        expected = [(f"Expected: {label.lower()}", text) for label, text in exchange["expected"]]
        _parts(screen, "  ", [*said, *exchange["actual"], *expected], is_full)
    if attempt["spans"]:
        screen.heading("Steps")
    for span, parts in _with_parts(attempt, texts, is_full):
        _span(screen, span, parts, is_full)
    if attempt["scores"]:
        screen.heading("Scores")
    for score in attempt["scores"]:
        tone = {"passed": GREEN, "failed": RED}.get(score["status"], DIM)
        has_verdict = score["status"] != "none" and score["value"] != "error"
        outcome = f"{score['value']} {score['status']}" if has_verdict else score["value"]
        screen.prose(f"  {score['name']}  {paint(outcome, tone)}  ", score["reason"])
    is_shown = any(attempt["error"] == f"{score['name']}: {score['reason']}" for score in attempt["scores"])
    error = None if is_shown else attempt["error"]
    for title, lines in (("Error", (error, attempt["traceback"])), ("Notes", attempt["notes"])):
        if any(lines):
            screen.heading(title)
            screen.prose("  ", "\n".join(filter(None, lines)))


def _with_parts(attempt: Data, table: Texts, is_full: bool) -> Iterator[tuple[Data, list[tuple[str, str]]]]:
    """Each span with its labelled texts. A prompt names the messages that it repeats, in place of printing them."""
    texts = list(table.texts)
    messages = [f"{role}: {texts[text]}" for role, text in table.messages]
    calls = attempt["calls"]
    for span in attempt["spans"]:
        parts = [(label, texts[text]) for label, text in span["parts"]]
        if span["call"] is not None:
            call = calls[span["call"]]
            if is_full and call["prompt"]:
                prompt = (messages[each] if isinstance(each, int) else _repeat(calls, *each) for each in call["prompt"])
                parts.append(("Prompt", "\n\n".join(prompt)))
            if call["reply"] is not None:
                parts.append(("Reply", messages[call["reply"]]))
        yield span, parts


def _repeat(calls: list[Data], call: int, start: int, length: int) -> str:
    step = calls[call]["step"]
    which = f"message {start + 1}" if length == 1 else f"messages {start + 1} to {start + length}"
    return f"({which} of {f'the prompt at step {step}' if step else 'an earlier prompt'})"


def _span(screen: Screen, span: Data, parts: list[tuple[str, str]], is_full: bool) -> None:
    indent = "  " * (span["depth"] + 1)
    kind = f"{span['step']}. {span['kind']}" if span["step"] else span["kind"]
    problem = span["problem"] and paint(span["problem"], RED)
    screen.flow(indent, filter(None, (paint(kind, DIM), paint(span["name"], BOLD), span["time"], problem)))
    _parts(screen, indent + "  ", parts, is_full)


def _parts(screen: Screen, indent: str, parts: Iterable[tuple[str, str]], is_full: bool) -> None:
    for label, text in parts:
        if not is_full and len(text) > MAX_BRIEF:
            text = f"{text[:MAX_BRIEF]}… [more with --full]"
        screen.prose(f"{indent}{paint(label, DIM)}  ", text)
