"""What every format says about a ranking. All text that leaves here is safe to print."""

import shlex

from ..model.ranking import Defeat, Standings
from ..model.report import Summary
from . import figures, metrics, summary
from .figures import count, one_line, percent


def outcome(ranking: Standings) -> str:
    if ranking.partial:
        return "partial"
    if ranking.gate_failures:
        return "inconclusive" if ranking.exit_code == 3 else "failed"
    return "winner" if ranking.winner else "tie"


def conclusion(ranking: Standings) -> str:
    if not ranking.cases:
        return "No case was finished by every variant, so there is nothing to compare."
    cases = count(ranking.cases, "case")
    if not ranking.leaders:
        return f"No variant leads on {cases}."
    if ranking.winner:
        best = "the best so far" if ranking.partial else "the best"
        return f"{one_line(ranking.winner)} is {best}: on {cases}, every other variant is shown to be worse."
    leaders = ranking.leaders
    parts = [f"{_listed(leaders)} cannot be told apart on {cases}"]
    if ranking.unfit and ranking.fit:  # Nothing is said of the others, since they may have had no gate.
        parts.append(f"{_listed(list(ranking.unfit))} {'fails' if len(ranking.unfit) == 1 else 'fail'} the gate")
    if len(ranking.fit) > 1:
        if ranking.cheapest:
            among = "the others" if ranking.unfit else "them"
            parts.append(f"{one_line(ranking.cheapest)} is the cheapest of {among} for each passed case")
        elif unknown := [name for name in ranking.fit if name not in ranking.costs]:
            parts.append(f"the cost of {_listed(unknown)} is unknown")
    if ranking.more_cases:
        lead = f"the lead of {one_line(leaders[0])}"
        parts.append(f"about {count(ranking.more_cases, 'more case')} would settle {lead}, if it holds")
    return "; ".join(parts) + "."


def standing(ranking: Standings, name: str) -> str:
    if name in ranking.worse:
        return "worse"
    if name not in ranking.leaders:
        return "inconclusive" if name in ranking.undecided else "failed"
    return "winner" if name == ranking.winner else "leader"


def table(ranking: Standings) -> tuple[list[str], dict[str, list[str]]]:
    """The header, and each variant's cells. Every figure is of the same cases."""
    if not ranking.cases:
        return [], {}
    rows = {name: _figures(ranking, name) for name in ranking.summaries}
    labels = list(dict.fromkeys(label for row in rows.values() for label in row))
    labels.sort(key=lambda label: label in ("Errors", "Cost per passed case", "Latency p50"))
    return labels, {name: [row.get(label, "-") for label in labels] for name, row in rows.items()}


def findings(ranking: Standings) -> list[str]:
    """Why each variant is worse, what a race saved, and the notes."""
    lines = [_defeat(name, ranking.worse[name]) for name in ranking.reports if name in ranking.worse]
    if saved := ranking.attempts_saved:
        whole = sum(report.attempts + report.missing_attempts for report in ranking.reports.values())
        share = percent(saved / whole)
        lines.append(f"The race saved {saved:,} of {count(whole, 'attempt')} ({share}){_worth(ranking)}.")
    if any(each.errors for each in ranking.summaries.values()):
        lines.append(
            "Errors and timeouts count as failed in the rates. Those of a scorer, a provider or an interrupt "
            "rule no variant out."
        )
    of_runs = dict.fromkeys(note for report in ranking.reports.values() for note in report.notes)
    return lines + [figures.visible(note) for note in (*ranking.notes, *of_runs)]


def failure_reasons(ranking: Standings) -> list[str]:
    stopped = [f"Stopped: {ranking.stopped}"] if ranking.stopped else []
    return [figures.visible(text) for text in (*ranking.gate_failures, *stopped)]


def resume_command(ranking: Standings) -> str | None:
    if not (ranking.path and ranking.gate_failures):
        return None
    command = f"proctor resume {shlex.quote(one_line(ranking.path, 4096))}"
    if ranking.undecided:
        return f"{command} --retry-errors"
    still_in = (report for name, report in ranking.reports.items() if name not in ranking.worse)
    return command if any(report.partial for report in still_in) else None


def _figures(ranking: Standings, name: str) -> dict[str, str]:
    totals = ranking.summaries[name]
    row = {"Pass rate": percent(totals.overall_pass_rate), "95% interval": summary.interval(totals)}
    for scorer, score in totals.scores.items():
        if score.mean is not None:
            part = "" if score.scored == totals.attempts else f" (on {score.scored:,})"
            row[one_line(scorer)] = figures.score(score.mean) + part
    if name in ranking.metrics:
        for metric, value in metrics.overall(ranking.reports[name]).items():
            label = one_line(metric)
            row[f"{label} (metric)" if label in row else label] = "-" if value is None else metrics.figure(value)
    if any(each.errors for each in ranking.summaries.values()):
        row["Errors"] = f"{totals.errors:,}"
    row["Cost per passed case"] = _cost_per_pass(totals)
    row["Latency p50"] = figures.duration(totals.latency_ms["p50"]) if totals.latency_ms else "not measured"
    return row


def _cost_per_pass(totals: Summary) -> str:
    if totals.unpriced_calls:
        return "unknown"
    if totals.cost_per_passed_case_usd is None:
        return "none passed"
    return figures.dollars(totals.cost_per_passed_case_usd) + (" (estimate)" if totals.estimated_calls else "")


def _defeat(name: str, defeat: Defeat) -> str:
    name, rival, cases = one_line(name), one_line(defeat.by), count(defeat.cases, "case")
    rates = f"{percent(defeat.rate)} against {percent(defeat.other_rate)}"
    if defeat.p_value is None:
        return f"{name} was dropped after {cases}, on which it passed {rates} for {rival}."
    p_value = "p < 0.001" if defeat.p_value < 0.001 else f"p = {defeat.p_value:.3f}"
    return f"{name} is worse than {rival}: {rates} on {cases} (corrected {p_value})."


def _worth(ranking: Standings) -> str:
    """At the mean cost of each variant's own attempts."""
    reports = ranking.reports.values()
    if ranking.partial or any(report.unpriced_calls or not report.attempts for report in reports):
        return ""
    saved = sum(report.total_cost_usd / report.attempts * report.missing_attempts for report in reports)
    return f", or about {figures.dollars(saved)}" if saved else ""


def _listed(names: list[str]) -> str:
    *others, last = map(one_line, names)
    return f"{', '.join(others)} and {last}" if others else last
