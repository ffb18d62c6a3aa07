"""A ranking for a terminal, as Markdown and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import fields

from msgspec.structs import asdict

from .._util.errors import unknown
from .._util.values import plain, to_json
from ..model.ranking import Standings
from ..model.report import Summary
from . import markdown, standings
from .figures import count, one_line
from .screen import BOLD, DIM, GREEN, RED, YELLOW, Screen, paint

_FORMATS = ("text", "json", "html", "markdown")
_JSON_FIELDS = (
    *("name", "path", "partial", "winner", "leaders", "cheapest", "frontier", "cases", "more_cases", "is_race"),
    *("attempts", "attempts_saved", "undecided", "unfit", "notes", "stopped", "gate_failures", "exit_code"),
)
_TONES = {"winner": GREEN, "leader": GREEN, "tie": GREEN, "partial": YELLOW, "inconclusive": YELLOW}


def render_ranking(ranking: Standings, format: str) -> Iterator[str]:
    if format not in _FORMATS:
        raise unknown("format for a ranking", format, _FORMATS)
    if format == "html":
        from .html.grid import chunks

        return chunks(ranking)
    return iter([{"text": ranking_text, "json": _json, "markdown": _markdown}[format](ranking), "\n"])


def ranking_text(ranking: Standings, /, *, color: bool = False, width: int | None = None) -> str:
    """The variants are columns, since there are usually fewer of them than figures."""
    screen = Screen(width)
    labels, rows = standings.table(ranking)
    if rows:
        screen.heading(f"On the same {count(ranking.cases, 'case')}")
        names = [" ", *(paint(one_line(name), BOLD) for name in rows)]
        marks = [" ", *(_mark(standings.standing(ranking, name)) for name in rows)]
        lines = [[paint(label, DIM), *cells] for label, *cells in zip(labels, *rows.values(), strict=True)]
        screen.table([names, marks, *lines], indent="  ", aligned=len(names))
    if findings := standings.findings(ranking):
        screen.gap()
    for finding in findings:
        screen.prose("  - ", finding)
    screen.gap()
    screen.prose(f"{_mark(standings.outcome(ranking))}  ", standings.conclusion(ranking))
    for reason in standings.failure_reasons(ranking):
        screen.prose("  ", reason)
    if command := standings.resume_command(ranking):
        screen.unwrapped(f"  To go on: {command}")
    return screen.text(color)


def _mark(state: str) -> str:
    return paint(state.upper(), BOLD, _TONES.get(state, RED))


def _markdown(ranking: Standings, /) -> str:
    prose = markdown.prose
    blocks = [f"## {standings.outcome(ranking).upper()}: {prose(standings.conclusion(ranking))}"]
    labels, rows = standings.table(ranking)
    if rows:
        lines = [[one_line(name), standings.standing(ranking, name), *cells] for name, cells in rows.items()]
        header = ["Variant", "Standing", *map(prose, labels)]
        blocks.append(markdown.table(header, (list(map(prose, line)) for line in lines)))
    if texts := standings.failure_reasons(ranking) + standings.findings(ranking):
        blocks.append(markdown.bullets(texts))
    return "\n\n".join(blocks)


def _json(ranking: Standings, /) -> str:
    data = {name: getattr(ranking, name) for name in _JSON_FIELDS}
    data["conclusion"] = standings.conclusion(ranking)
    data["variants"] = {name: _variant(ranking, name) for name in ranking.reports}
    return json.dumps(json.loads(to_json(plain(data))), indent=2)


def _variant(ranking: Standings, name: str) -> dict[str, object]:
    report, totals, defeat = ranking.reports[name], ranking.summaries.get(name), ranking.worse.get(name)
    return {
        "agent": report.run.agent,
        "path": report.path,
        "experiment_url": report.experiment_url,
        "attempts": report.attempts,
        "spent_usd": report.spent_usd,
        "worse": defeat and asdict(defeat),
        "summary": totals and {field.name: getattr(totals, field.name) for field in fields(Summary)},
        "metrics": ranking.metrics.get(name, {}),
    }
