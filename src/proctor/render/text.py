"""The report for a terminal. Plain strings and a few ANSI codes, because start-up time matters."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..model.comparison import Comparison, Flip
from ..model.report import Report
from . import figures, summary
from .cases import LABELS, Attempts, answer, by_case, tool_calls, worst
from .figures import count, one_line

SMALL_SUITE = 50
"""Up to this many cases each get a line, and every failure is explained."""
MAX_FAILURES = 20
MAX_CATEGORIES = 30
MAX_FLIPS = 10
MAX_COLUMN = 48
"""A longer cell pushes its own row to the right, and leaves the other rows alone."""

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"
_TONES = {
    **dict.fromkeys(("passed", "improved", "unchanged", "better"), GREEN),
    **dict.fromkeys(("flaky", "partial", "inconclusive", "interrupted"), YELLOW),
}
_ANSI = re.compile("\x1b\\[[0-9;]*m")


def chunks(report: Report) -> Iterator[str]:
    yield report_text(report) + "\n"


def report_text(report: Report, *, color: bool = False, width: int | None = None) -> str:
    """Lines are wrapped only when given a `width`."""
    screen = _Screen(width)
    small = report.total_cases <= SMALL_SUITE
    cases = list(by_case(report.case_results)) if small else []
    if small:
        screen.table([_case_row(case, report.run.repeats > 1 or len(case.results) > 1) for case in cases], aligned=3)
    if report.failed:
        failures = worst(report, cases or by_case(report.case_results), SMALL_SUITE if small else MAX_FAILURES)
        _failures(screen, failures, report.failed)
    _categories(screen, report)
    _totals(screen, report)
    if report.comparison:
        _comparison(screen, report.comparison)
    _outcome(screen, report)
    return screen.text(color)


def comparison_text(comparison: Comparison, *, color: bool = False, width: int | None = None) -> str:
    screen = _Screen(width)
    _comparison(screen, comparison)
    return screen.text(color)


class _Screen:
    """Collects lines and wraps them. Users' text is made visible before it gets here, so every escape code is ours."""

    def __init__(self, width: int | None) -> None:
        self.width = width
        self.lines: list[str] = []

    def text(self, color: bool) -> str:
        text = "\n".join(line.rstrip() for line in self.lines)
        return text if color else _ANSI.sub("", text)

    def gap(self) -> None:
        if self.lines:
            self.lines.append("")

    def heading(self, title: str) -> None:
        self.gap()
        self.lines.append(_paint(title, BOLD))

    def flow(self, head: str, pieces: Iterable[str], gap: str = "  ") -> None:
        """`pieces` after `head`, continued beneath the first. A piece is split only if no line could hold it."""
        indent = _columns(head) if not self.width or _columns(head) <= self.width // 2 else 4
        line, used, space = head, _columns(head), ""
        for piece in pieces:
            too_long = self.width and indent + _columns(piece) > self.width
            for word in piece.split(" ") if too_long else [piece]:
                if self.width and used > indent and used + len(space) + _columns(word) > self.width:
                    self.lines.append(line)
                    line, used, space = " " * indent, indent, ""
                line, used, space = line + space + word, used + len(space) + _columns(word), " "
            space = gap
        self.lines.append(line)

    def prose(self, head: str, text: str) -> None:
        for line in text.split("\n"):
            self.flow(head, line.split(" "), " ")
            head = " " * _columns(head)

    def table(self, rows: Sequence[Sequence[str]], *, indent: str = "", aligned: int = 10) -> None:
        """Rows whose first `aligned` cells line up. Columns that are empty throughout take no room."""
        sizes = [max(_columns(cell) for cell in column) for column in zip(*(r[:aligned] for r in rows), strict=True)]
        limit = min(MAX_COLUMN, self.width // 2 if self.width else MAX_COLUMN)
        for row in rows:
            cells = [_pad(cell, min(size, limit)) for cell, size in zip(row, sizes, strict=False) if size]
            head, *rest = *cells, *row[aligned:]
            self.flow(f"{indent}{head}  ", rest)

    def labelled(self, rows: Mapping[str, Sequence[str]]) -> None:
        """Each label with its phrases, separated by commas."""
        size = max(map(len, rows), default=0)
        for label, phrases in rows.items():
            self.flow(f"  {_paint(label.ljust(size), DIM)}  ", [*(f"{p}," for p in phrases[:-1]), phrases[-1]], " ")


def _paint(text: str, *codes: str) -> str:
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m"


def _mark(state: str) -> str:
    return _paint(LABELS.get(state, state).upper(), BOLD, _TONES.get(state, RED))


def _columns(text: str) -> int:
    """How wide a terminal draws `text`."""
    text = _ANSI.sub("", text)
    if text.isascii():
        return len(text)
    drawn = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in drawn)


def _pad(text: str, size: int) -> str:
    return text + " " * (size - _columns(text))


def _case_row(case: Attempts, repeated: bool) -> list[str]:
    failed = {name for result in case.results for name, score in result.scores.items() if score.passed is False}
    scores = [
        _paint(f"{one_line(name)} {value}", RED if name in failed else DIM) for name, value in case.scores().items()
    ]
    return [one_line(case.id), _mark(case.status), case.tally if repeated else "", *scores]


def _failures(screen: _Screen, cases: list[Attempts], total: int) -> None:
    screen.heading("Failures")
    for number, case in enumerate(cases):
        if number:
            screen.gap()
        tally = [case.tally] if len(case.results) > 1 else []
        screen.flow("  ", [_paint(one_line(case.id), BOLD), _mark(case.status), *tally])
        for reason in case.reasons():
            screen.prose("    - ", reason)
        result = case.typical
        seen = result.answered and result.model_calls and not result.trace.tools_hidden
        if calls := tool_calls(result.trace) or (["none"] if seen else []):
            screen.prose(_paint("    tools   ", DIM), "\n".join(calls))
        if shown := answer(result):
            screen.prose(_paint("    answer  ", DIM), shown)
    if total > len(cases):
        screen.gap()
        screen.prose(
            "  ", f"... and {count(total - len(cases), 'more failed case')}. The HTML and JSON reports list all."
        )


def _categories(screen: _Screen, report: Report) -> None:
    rows = [
        [
            row.name,
            row.tally,
            _paint(row.rate.rjust(5), GREEN if row.share == 1 else RED),
            f"{row.steps} steps" if report.steps_known else "",
            f"cost {row.cost}" if report.total_cost_usd else "",
        ]
        for row in summary.categories(report, MAX_CATEGORIES)
    ]
    if rows:
        screen.heading("Categories")
        screen.table(rows, indent="  ")
        if more := len(report.by_category) - len(rows):
            screen.prose("  ", f"... and {more:,} more that did no worse.")


def _totals(screen: _Screen, report: Report) -> None:
    if totals := summary.totals(report):
        screen.heading("Totals")
        screen.labelled(totals)
    if report.notes:
        screen.heading("Notes")
        for note in report.notes:
            screen.prose("  - ", figures.visible(note))


def _comparison(screen: _Screen, comparison: Comparison) -> None:
    screen.heading(f"Against the baseline: {_mark(comparison.verdict)}")
    screen.prose("  ", figures.visible(comparison.explanation))
    screen.gap()
    screen.table([_change_cells(row) for row in summary.changes(comparison)], indent="  ")
    if moved := summary.category_changes(comparison):
        screen.gap()
        screen.prose("  ", "Pass rate by category, where it moved:")
        screen.table([_change_cells(row) for row in moved[:MAX_CATEGORIES]], indent="  ")
    if movements := summary.movements(comparison):
        screen.gap()
        screen.labelled(movements)
    for flip in comparison.flips[:MAX_FLIPS]:
        _flip(screen, flip)
    if len(comparison.flips) > MAX_FLIPS:
        screen.gap()
        screen.prose("  ", f"... and {len(comparison.flips) - MAX_FLIPS:,} more that broke.")


def _change_cells(row: summary.ChangeRow) -> list[str]:
    if not row.moved:
        return [row.metric, row.new, _paint("same", DIM), "", ""]
    difference = _paint(row.difference, _TONES.get(row.direction, RED)) if row.direction else row.difference
    p_value = f"p{row.p_value}" if row.p_value.startswith("<") else f"p={row.p_value}"
    interval = _paint(f"({row.interval})", DIM) if row.interval else ""
    return [row.metric, f"{row.base} -> {row.new}", difference, interval, _paint(p_value, DIM)]


def _flip(screen: _Screen, flip: Flip) -> None:
    screen.gap()
    screen.flow("  ", [_paint(one_line(flip.case_id), BOLD), summary.evidence(flip)])
    if parting := summary.parting(flip):
        where, base, new = parting
        screen.prose("    ", f"{where}:")
        screen.prose(_paint("    before  ", GREEN), base)
        screen.prose(_paint("    now     ", RED), new)
    else:
        screen.prose("    ", "It took the same steps and gave the same answer.")


def _outcome(screen: _Screen, report: Report) -> None:
    """Last, where the eye lands when the command ends."""
    outcome = summary.outcome(report)
    screen.gap()
    screen.prose(f"{_paint(outcome.upper(), BOLD, _TONES.get(outcome, RED))}  ", summary.headline(report))
    for objection in summary.objections(report):
        screen.prose("  ", objection)
    if command := summary.resume_command(report):
        screen.lines.append(f"  To go on: {command}")  # never wrapped, so that it can be copied
