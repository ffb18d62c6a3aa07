"""The report for a terminal."""

from collections.abc import Iterator

from .._util.values import show
from ..model.comparison import Comparison, Flip
from ..model.report import Report
from . import comparisons, figures, metrics, summary
from .cases import LABELS, Attempts, answer, by_case, state_changes, tool_calls, worst
from .figures import count, one_line
from .screen import BOLD, DIM, GREEN, RED, YELLOW, Screen, paint

SMALL_SUITE = 50
"""Up to this many cases each get a line, and every failure is explained."""
MAX_FAILURES = 20
MAX_CATEGORIES = 30
MAX_FLIPS = 10
MAX_LABELS = 10

_TONES = {
    **dict.fromkeys(("passed", "improved", "unchanged", "same pass rate", "better"), GREEN),
    **dict.fromkeys(("flaky", "partial", "inconclusive", "interrupted", "no clear change", "running"), YELLOW),
    "collected": DIM,
}


def chunks(report: Report) -> Iterator[str]:
    yield report_text(report) + "\n"


def report_text(report: Report, *, color: bool = False, width: int | None = None) -> str:
    """Lines are wrapped only when given a `width`."""
    screen = Screen(width)
    small = report.total_cases <= SMALL_SUITE
    cases = list(by_case(report.case_results)) if small else []
    if small:
        screen.table([_case_row(case, report.run.repeats > 1 or len(case.results) > 1) for case in cases], aligned=3)
    if report.failed:
        failures = worst(report, cases or by_case(report.case_results), SMALL_SUITE if small else MAX_FAILURES)
        _failures(screen, failures, report.failed)
    _categories(screen, report)
    _classification(screen, report)
    _totals(screen, report)
    if report.comparison:
        _comparison(screen, report.comparison)
    _outcome(screen, report)
    return screen.text(color)


def comparison_text(comparison: Comparison, *, color: bool = False, width: int | None = None) -> str:
    screen = Screen(width)
    _comparison(screen, comparison)
    return screen.text(color)


def mark(state: str) -> str:
    return paint(LABELS.get(state, state).upper(), BOLD, _TONES.get(state, RED))


def _case_row(case: Attempts, repeated: bool) -> list[str]:
    failed = {name for result in case.results for name, score in result.scores.items() if score.passed is False}
    scores = [
        paint(f"{one_line(name)} {value}", RED if name in failed else DIM) for name, value in case.scores().items()
    ]
    if case.status == "collected":
        scores = [one_line(show(case.typical.answer, 80))]
    return [one_line(case.id), mark(case.status), case.tally if repeated else "", *scores]


def _failures(screen: Screen, cases: list[Attempts], total: int) -> None:
    screen.heading("Failures")
    for number, case in enumerate(cases):
        if number:
            screen.gap()
        tally = [case.tally] if len(case.results) > 1 else []
        screen.flow("  ", [paint(one_line(case.id), BOLD), mark(case.status), *tally])
        for reason in case.reasons():
            screen.prose("    - ", reason)
        result = case.typical
        seen = result.answered and result.model_calls and not result.trace.tools_hidden
        if calls := tool_calls(result.trace) or (["none"] if seen else []):
            screen.prose(paint("    tools   ", DIM), "\n".join(calls))
        if changes := state_changes(result):
            screen.prose(paint("    changed ", DIM), "\n".join(changes))
        if shown := answer(result):
            screen.prose(paint("    answer  ", DIM), shown)
    if total > len(cases):
        screen.gap()
        screen.prose(
            "  ", f"... and {count(total - len(cases), 'more failed case')}. The HTML and JSON reports list all."
        )


def _categories(screen: Screen, report: Report) -> None:
    rows = [
        [
            row.name,
            row.tally,
            paint(row.rate.rjust(5), GREEN if row.share == 1 else RED),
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


def _classification(screen: Screen, report: Report) -> None:
    for table in metrics.tables(report, MAX_LABELS):
        screen.heading(table.title)
        header = [paint(cell, DIM) for cell in table.header]
        screen.table([header, *table.rows], indent="  ", aligned=len(header))


def _totals(screen: Screen, report: Report) -> None:
    if totals := summary.totals(report):
        screen.heading("Totals")
        screen.labelled(totals)
    if report.notes:
        screen.heading("Notes")
        for note in report.notes:
            screen.prose("  - ", figures.visible(note))


def _comparison(screen: Screen, comparison: Comparison) -> None:
    screen.heading(f"Against the baseline: {mark(comparisons.verdict(comparison))}")
    for sentence in comparisons.large_changes(comparison):
        screen.prose("  ", sentence)
    screen.prose("  ", figures.visible(comparison.explanation))
    if comparison.baseline:
        screen.unwrapped(f"  Baseline: {one_line(comparison.baseline, 4096)}")
    screen.gap()
    screen.table([_change_cells(row) for row in comparisons.changes(comparison)], indent="  ")
    if moved := comparisons.category_changes(comparison):
        screen.gap()
        screen.prose("  ", "Pass rate by category, where it moved:")
        screen.table([_change_cells(row) for row in moved[:MAX_CATEGORIES]], indent="  ")
    if movements := comparisons.movements(comparison):
        screen.gap()
        screen.labelled(movements)
    for flip in comparison.flips[:MAX_FLIPS]:
        _flip(screen, flip)
    if len(comparison.flips) > MAX_FLIPS:
        screen.gap()
        screen.prose("  ", f"... and {len(comparison.flips) - MAX_FLIPS:,} more that broke.")


def _change_cells(row: comparisons.ChangeRow) -> list[str]:
    if not row.moved:
        return [row.metric, row.new, paint("same", DIM), "", ""]
    difference = paint(row.difference, _TONES.get(row.direction, RED)) if row.direction else row.difference
    p_value = f"p{row.p_value}" if row.p_value.startswith("<") else f"p={row.p_value}"
    interval = paint(f"({row.interval})", DIM) if row.interval else ""
    return [row.metric, f"{row.base} -> {row.new}", difference, interval, paint(p_value, DIM)]


def _flip(screen: Screen, flip: Flip) -> None:
    screen.gap()
    screen.flow("  ", [paint(one_line(flip.case_id), BOLD), comparisons.evidence(flip)])
    if parting := comparisons.parting(flip):
        where, base, new = parting
        screen.prose("    ", f"{where}:")
        screen.prose(paint("    before  ", GREEN), base)
        screen.prose(paint("    now     ", RED), new)
    else:
        screen.prose("    ", "It took the same steps and gave the same answer.")


def _outcome(screen: Screen, report: Report) -> None:
    """Last, where the eye lands when the command ends."""
    outcome = summary.run_status(report)
    screen.gap()
    screen.prose(f"{paint(outcome.upper(), BOLD, _TONES.get(outcome, RED))}  ", summary.headline(report))
    for reason in summary.failure_reasons(report):
        screen.prose("  ", reason)
    if command := summary.resume_command(report):
        screen.unwrapped(f"  To go on: {command}")
