"""The report as Markdown that fits a pull-request comment.

Backslashes do not stop GitHub from linking an address or notifying an @name, but code spans do. So users' text
goes into code, unless it is made of plain words.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..model.comparison import Comparison, Flip
from ..model.report import Report
from . import comparisons, figures, metrics, summary
from .cases import LABELS, Attempts, by_case, capped, explain, worst
from .figures import count, one_line

MAX_BYTES = 60_000
"""GitHub takes 65,536 characters. The rest is room for the closing lines, and for what a CI job adds."""
MAX_FAILURES = 50
MAX_FLIPS = 10
MAX_ITEMS = 30
MAX_LABELS = 12

_ICONS = {"passed": "✅", "failed": "❌", "inconclusive": "⚠️", "partial": "⚠️", "collected": "📥"}
_PLAIN_WORD = re.compile(
    r"""\(?(?:
        (?![0-9a-fA-F]{7})[^\W_]+(?:['-][^\W\d_]+)*  # a word, unless it could name a commit
        | [+-]?\$?\d+(?:[.,/]\d+)*%?
        | pass[@^]\d+
    )\)?[.,;:]?""",
    re.VERBOSE,
)
_LIST_MARKER = re.compile(r"\d+[.)]")


def chunks(report: Report) -> Iterator[str]:
    room = MAX_BYTES

    def fitting(blocks: Iterable[str]) -> list[str]:
        nonlocal room
        kept = []
        for block in blocks:
            if (size := len(block.encode()) + 2) <= room:
                room -= size
                kept.append(block)
        return kept

    overview = [*_overview(report)]
    blocks = fitting(overview)
    if len(blocks) < len(overview):
        blocks.append("Some of the summary is left out to fit a comment.")
    if report.failed:
        failures = fitting(map(_failure, worst(report, by_case(report.case_results), MAX_FAILURES)))
        blocks += ["### Failures", *failures]
        if more := report.failed - len(failures):
            blocks.append(f"… and {count(more, 'more failed case')}. The HTML and JSON reports list all.")
    yield "\n\n".join(blocks) + "\n"


def _overview(report: Report) -> Iterator[str]:
    outcome = summary.run_status(report)
    yield f"## {_ICONS[outcome]} {outcome.upper()}: {summary.headline(report)}"
    yield f"Run {_code(report.run.name)}" + (f" of {_code(report.run.agent)}" if report.run.agent else "")
    if failure_reasons := summary.failure_reasons(report):
        yield bullets(failure_reasons)
    if command := summary.resume_command(report):
        yield f"To go on: {_code(command)}"
    if report.comparison:
        yield from _comparison(report.comparison)
    if totals := summary.totals(report):
        rows = [(label, prose(", ".join(capped(phrases, MAX_ITEMS)))) for label, phrases in totals.items()]
        yield table(["Totals", ""], rows)
    for each in metrics.tables(report, MAX_LABELS):
        cells = ([prose(cell) for cell in row] for row in each.rows)
        yield f"**{each.title}**\n\n{table([prose(cell) for cell in each.header], cells)}"
    if categories := summary.categories(report, MAX_ITEMS):
        header = ["Category", "Passed", "Pass rate", "95% interval", "Steps", "Cost"]
        yield table(
            header, [(_code(row.name), row.tally, row.rate, row.interval, row.steps, row.cost) for row in categories]
        )
        if more := len(report.by_category) - len(categories):
            yield f"… and {more:,} more that did no worse."
    if report.notes:
        yield bullets([figures.visible(note) for note in report.notes])


def _comparison(comparison: Comparison) -> Iterator[str]:
    yield f"### Against the baseline: {comparisons.verdict(comparison)}"
    yield from map(prose, comparisons.large_changes(comparison))
    yield prose(figures.visible(comparison.explanation))
    if comparison.baseline:
        yield f"Baseline: {_code(comparison.baseline)}"
    yield _changes("Metric", comparisons.changes(comparison))
    if moved := comparisons.category_changes(comparison):
        yield _changes("Pass rate of", moved)
    if movements := comparisons.movements(comparison):
        yield "\n".join(f"- **{label}:** {', '.join(map(_code, ids))}" for label, ids in movements.items())
    yield from map(_flip, comparison.flips[:MAX_FLIPS])


def _changes(title: str, changes: list[comparisons.ChangeRow]) -> str:
    rows = [
        (prose(r.metric), r.base, r.new, f"**{r.difference}**" if r.direction else r.difference, r.interval, r.p_value)
        for r in changes[:MAX_ITEMS]
    ]
    return table([title, "Baseline", "This run", "Change", "95% interval", "p"], rows)


def _flip(flip: Flip) -> str:
    title = f"{_code(flip.case_id)} {comparisons.evidence(flip)}."
    if parting := comparisons.parting(flip):
        where, base, new = parting
        return f"{title} {where}:\n\n" + _fenced([f"- {base}", f"+ {new}"], "diff")
    return title


def _failure(case: Attempts) -> str:
    tally = f" {case.tally}" if len(case.results) > 1 else ""
    return f"**{LABELS[case.status]}**{tally} {_code(case.id)}\n\n{_fenced(explain(case), 'text')}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in (header, ["---"] * len(header), *rows))
    return "\n".join(f"| {line} |" for line in lines)


def bullets(texts: list[str]) -> str:
    return "\n".join(f"- {prose(text)}" for text in capped(texts, MAX_ITEMS))


def prose(text: str) -> str:
    words = [word if _PLAIN_WORD.fullmatch(word) else _code(word) for word in text.split()]
    if words and _LIST_MARKER.fullmatch(words[0]):
        words[0] = _code(words[0])
    return " ".join(words)


def _code(text: str) -> str:
    text = one_line(text, 2000) or " "
    ticks = _longer_ticks(text)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _fenced(lines: list[str], language: str) -> str:
    text = "\n".join(lines)
    fence = _longer_ticks(text).ljust(3, "`")
    return f"{fence}{language}\n{text}\n{fence}"


def _longer_ticks(text: str) -> str:
    return max(re.findall("`+", text), default="") + "`"
