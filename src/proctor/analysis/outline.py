"""An attempt as a line for each step, and where two attempts part."""

import hashlib
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from .._util.differences import excerpts
from .._util.values import CUT_MARK, plain, scrub, shorten, show, show_call, split_cut
from ..model.comparison import CaseRecord, EarlierAnswer, LongStep
from ..model.result import CaseResult
from ..model.trace import ModelCall, ToolCall, Trace

MAX_LONG_STEP = 2_000
MAX_LONG_STEPS = 10_000
"""Of one case together, since a baseline is a file to commit."""
_FAILED_TURN = re.compile(r"(?:^|; )turn (\d+): ")
"""How the reason of a conversation's score names each turn that failed."""


class StepLines(NamedTuple):
    lines: list[str]
    """Without the timings, ids and wording that differ between any two runs. The last is the answer, or the error."""
    long_steps: dict[int, LongStep]
    """By index, more of each line that was cut."""
    earlier_answers: tuple[EarlierAnswer, ...] = ()

    @classmethod
    def of(cls, record: CaseRecord) -> "StepLines":
        return cls(record.outline, record.long_steps, record.earlier_answers)


class Parting(NamedTuple):
    at: int | None
    """The index of the first step that differs."""
    difference: tuple[str, str] | None = None
    """That step in each attempt, quoted around the difference, if its lines do not show that."""


def steps_of(trace: Trace) -> Iterator[ModelCall | ToolCall]:
    """The spans that have a line, in the order of the lines."""
    for span in trace.spans:
        if isinstance(span, ToolCall) or (isinstance(span, ModelCall) and span.is_step):
            yield span


def outline(result: CaseResult, *, is_whole: bool = False) -> StepLines:
    lines, whole = [], {}
    for index, span in enumerate(steps_of(result.trace)):
        indent = "  " * span.depth
        if isinstance(span, ModelCall):
            lines.append(indent + ("model call (failed)" if span.error else "model call"))
            continue
        args = dict(sorted(span.args.items()))
        status = "" if span.status == "ok" else f" ({span.status.replace('_', ' ')})"
        lines.append(indent + show_call(span.name, args) + status)
        if CUT_MARK in lines[-1]:
            listed = ", ".join(f"{key}={_quote(value)}" for key, value in args.items())
            whole[index] = f"{indent}{span.name}({listed}){status}"
    error = result.error or ""
    lines.append(f"answer: {show(result.answer)}" if result.answered else f"{result.status}: {shorten(error, 200)}")
    if CUT_MARK in lines[-1]:
        whole[len(lines) - 1] = f"answer: {_quote(result.answer)}" if result.answered else f"{result.status}: {error}"
    answers = result.answers_by_turn[:-1] if result.answered else result.answers_by_turn
    if not (whole or answers):
        return StepLines(lines, {})
    limit = sys.maxsize if is_whole else min(MAX_LONG_STEP, MAX_LONG_STEPS // (len(whole) + len(answers)))
    long_steps = {index: _long_step(scrub(text), limit) for index, text in whole.items()}
    return StepLines(lines, long_steps, tuple(_earlier_answers(result, [answer for _, answer in answers], limit)))


def _earlier_answers(result: CaseResult, answers: list[object], limit: int) -> Iterator[EarlierAnswer]:
    reasons = (score.reason for score in result.scores.values() if score.passed is False)
    failed = {number for reason in reasons for number in _FAILED_TURN.findall(reason)}
    steps_by_turn = Counter(span.turn for span in steps_of(result.trace))
    steps = 0
    for index, answer in enumerate(answers):
        steps += steps_by_turn[index]
        yield EarlierAnswer(steps, _long_step(_quote(answer), limit), str(index + 1) in failed)


def parting(base: StepLines, new: StepLines) -> Parting:
    """Wording varies by chance, so an earlier turn's answer counts only if its verdict changed, or nothing else did."""
    parted = _parting_of_lines(base, new)
    for turn, (one, other) in enumerate(zip(base.earlier_answers, new.earlier_answers, strict=False), 1):
        if parted.at is not None and parted.at < other.steps:
            break
        if one.line.digest != other.line.digest and (parted.at is None or one.has_failed != other.has_failed):
            before, now = (f"answer of turn {turn}: {text}" for text in _difference(one.line, other.line))
            return Parting(max(other.steps - 1, 0), (before, now))
    return parted


def _parting_of_lines(base: StepLines, new: StepLines) -> Parting:
    for index, (before, now) in enumerate(zip_longest(base.lines, new.lines)):
        one, other = base.long_steps.get(index), new.long_steps.get(index)
        if one and other and one.digest != other.digest:
            return Parting(index, _difference(one, other))
        if before != now:
            return Parting(index)
    return Parting(None)


def _difference(base: LongStep, new: LongStep) -> tuple[str, str]:
    for shorter, longer in ((base, new), (new, base)):
        kept, missing = split_cut(shorter.text)
        if missing and longer.text.startswith(kept):
            line = f"{kept[:80]}… [they differ after character {len(kept):,}, which is all that a baseline keeps]"
            return line, line
    return excerpts(base.text, new.text, 120)


def _long_step(text: str, limit: int) -> LongStep:
    return LongStep(shorten(text, limit), hashlib.sha256(text.encode()).hexdigest()[:12])


def _quote(value: object) -> str:
    """A text always gets the same quotes, or an apostrophe far into it would change its first character."""
    data = scrub(plain(value))
    return f"'{repr(data)[1:-1]}'" if isinstance(data, str) else repr(data)
