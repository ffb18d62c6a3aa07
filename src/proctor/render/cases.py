"""A report's results case by case, and what every format says about one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from .._util.values import as_text, show, show_call
from ..model.expectations import ExpectedCall
from ..model.report import Report
from ..model.result import CaseResult, Score, group_by_case
from ..model.trace import ToolCall, Trace
from . import figures

LABELS = {
    "passed": "PASS",
    "failed": "FAIL",
    "flaky": "FLAKY",
    "collected": "COLLECTED",
    "error": "ERROR",
    "timeout": "TIMEOUT",
    "over_budget": "OVER BUDGET",
    "interrupted": "INTERRUPTED",
    "scorer_error": "SCORER ERROR",
}
MAX_CALLS = 12


@dataclass
class Attempts:
    """Every attempt at one case."""

    id: str
    results: list[CaseResult]

    @property
    def passes(self) -> int:
        return sum(result.passed for result in self.results)

    @property
    def passed(self) -> bool:
        return self.passes == len(self.results)

    @property
    def has_failed(self) -> bool:
        return any(result.has_failed for result in self.results)

    @property
    def typical(self) -> CaseResult:
        """The attempt to show: the first that failed, if any did."""
        return max(self.results, key=attrgetter("has_failed"))

    @property
    def status(self) -> str:
        return "flaky" if 0 < self.passes < len(self.results) else self.typical.status

    @property
    def tally(self) -> str:
        return f"{sum(not result.has_failed for result in self.results)}/{len(self.results)}"

    @property
    def label(self) -> str:
        return LABELS[self.status] + (f" {self.tally}" if len(self.results) > 1 else "")

    def scores(self) -> dict[str, str]:
        """Each scorer's mean. A scorer that only gave a label shows that label."""
        shown = {}
        for name in dict.fromkeys(name for result in self.results for name in result.scores):
            scores = [result.scores[name] for result in self.results if name in result.scores]
            if values := [score.value for score in scores if score.value is not None]:
                shown[name] = mean_score(sum(values) / len(values), len(values), len(self.results))
            elif scores[0].passed is False:
                shown[name] = "error"
            else:
                shown[name] = figures.one_line(label_text(scores[0]) or scores[0].reason, 40)
        return shown

    def reasons(self, limit: int = 5) -> list[str]:
        """Why attempts failed, the commonest reason first."""
        counts = Counter(reason for result in self.results if not result.passed for reason in result.reasons)
        total = len(self.results)
        reasons = [
            figures.visible(reason, 1000) + (f" ({times} of {total} attempts)" if times < total else "")
            for reason, times in counts.most_common()
        ]
        return capped(reasons, limit)


def by_case(results: Iterable[CaseResult]) -> Iterator[Attempts]:
    return (Attempts(attempts[0].case_id, attempts) for attempts in group_by_case(results))


def worst(report: Report, cases: Iterable[Attempts], limit: int) -> list[Attempts]:
    """Up to `limit` failed cases, those that broke since the baseline first. Reads no further than it must."""
    broke = set(report.comparison.broke[:limit] if report.comparison else ())
    room = min(limit, report.failed) - len(broke)
    first: list[Attempts] = []
    rest: list[Attempts] = []
    unread = iter(cases)
    while (len(first) < len(broke) or len(rest) < room) and (case := next(unread, None)):
        if case.id in broke:
            first.append(case)
        elif case.has_failed and len(rest) < room:
            rest.append(case)
    return first + rest


def label_text(score: Score) -> str:
    label = score.with_label().label
    return "" if label is None else as_text(label)


def mean_score(mean: float | None, scored: int, of: int) -> str:
    shown = "none" if mean is None else figures.score(mean)
    return shown if scored == of else f"{shown} ({scored:,} of {of:,} scored)"


def answer(result: CaseResult) -> str | None:
    """None when there is no answer, or when a reason already quotes it."""
    if result.actual_output is None or (result.failed_turn and result.failed_turn.number > len(result.conversation)):
        return None
    shown = show(result.actual_output, 300)
    return None if any(shown in reason for reason in result.reasons) else figures.one_line(shown, 400)


def explain(case: Attempts) -> list[str]:
    """Why a case failed and what the agent did, as lines of text."""
    lines = case.reasons() or [LABELS[case.status]]
    lines += [f"tool: {call}" for call in tool_calls(case.typical.trace)]
    lines += [f"changed: {change}" for change in state_changes(case.typical)]
    if shown := answer(case.typical):
        lines.append(f"answer: {shown}")
    return lines


def tool_calls(trace: Trace, width: int = 80) -> list[str]:
    """The calls as one would write them, and the one that a budget stopped."""
    calls = [
        call_text(call, width) + (f" [{', '.join(call.remarks)}]" if call.remarks else "")
        for call in trace.spans
        if isinstance(call, ToolCall)
    ]
    return capped(calls, MAX_CALLS)


def state_changes(result: CaseResult, limit: int = MAX_CALLS, width: int = 80) -> list[str]:
    """What the agent changed in its fixture. Empty if that is not known."""
    if result.state is None or result.state.source != "fixture":
        return []
    changes = result.state_changes
    lines = [figures.one_line(change.describe(width), 3 * width + 200) for change in changes[:limit]]
    if len(changes) > limit:
        lines.append(f"and {len(changes) - limit:,} more")
    return lines or ["nothing"]


def call_text(call: ToolCall | ExpectedCall, width: int = 80) -> str:
    return figures.one_line(show_call(call.name, call.args, width), 5 * width)


def capped(items: list[str], limit: int) -> list[str]:
    return items if len(items) <= limit else [*items[:limit], f"and {len(items) - limit:,} more"]
