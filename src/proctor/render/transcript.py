"""One case for a terminal. It lays out the details that the page shows, which are already safe to print."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import UNSET

from .._util.values import as_text
from ..model.case import TestCase
from ..model.label import AttemptKey, Label
from ..model.result import CaseResult
from .figures import one_line, visible
from .html.data import MAX_TEXT, Data, about_case, attempt_details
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
        _attempt(screen, attempt_details(numbers[result.confirmation], result, case), is_full)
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
    _parts(screen, "  ", [(title, visible(text, MAX_TEXT)) for title, text in parts], is_full)


def _attempt(screen: Screen, attempt: Data, is_full: bool) -> None:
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
    for span in attempt["spans"]:
        _span(screen, span, is_full)
    if attempt["scores"]:
        screen.heading("Scores")
    for score in attempt["scores"]:
        tone = {"passed": GREEN, "failed": RED}.get(score["status"], DIM)
        outcome = score["value"] if score["status"] == "none" else f"{score['value']} {score['status']}"
        screen.prose(f"  {score['name']}  {paint(outcome, tone)}  ", score["reason"])
    for title, texts in (("Error", (attempt["error"], attempt["traceback"])), ("Notes", attempt["notes"])):
        if any(texts):
            screen.heading(title)
            screen.prose("  ", "\n".join(filter(None, texts)))


def _span(screen: Screen, span: Data, is_full: bool) -> None:
    indent = "  " * (span["depth"] + 1)
    problem = span["problem"] and paint(span["problem"], RED)
    screen.flow(indent, filter(None, (paint(span["kind"], DIM), paint(span["name"], BOLD), span["time"], problem)))
    parts = [(label, text) for label, text in span["parts"] if is_full or not label.startswith("Prompt")]
    _parts(screen, indent + "  ", parts, is_full)


def _parts(screen: Screen, indent: str, parts: Iterable[tuple[str, str]], is_full: bool) -> None:
    for label, text in parts:
        if not is_full and len(text) > MAX_BRIEF:
            text = f"{text[:MAX_BRIEF]}… [more with --full]"
        screen.prose(f"{indent}{paint(label, DIM)}  ", text)
