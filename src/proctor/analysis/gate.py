"""Decides whether a run passes."""

from ..model.comparison import Comparison
from ..model.metrics import is_left_to_metrics
from ..model.report import Report

_MOST_IDS = 10


def apply_gate(report: Report, must_pass_failures: list[str]) -> None:
    """Set the report's `gate_failures` and `exit_code`, by the settings that its run stored."""
    comparison = report.comparison
    min_pass_rate = report.run.settings.get("min_pass_rate")
    failures = []
    if report.partial:
        failures.append(f"The run is partial: {report.missing_attempts:,} attempts are missing.")
    elif not report.total_cases:
        failures.append("There are no cases.")
    if not report.has_verdict:
        if report.failed:
            failures.append("Some cases have no answer.")
    elif min_pass_rate is None:
        if comparison is None and report.failed:
            failures += _failed_cases(report)
    elif round(report.overall_pass_rate, 12) < min_pass_rate:
        failures.append(f"The pass rate of {report.overall_pass_rate:.1%} is below {min_pass_rate:.1%}.")
    failures += missed_floors(report)
    if must_pass_failures:
        failures.append(f"Marked must_pass, and did not: {_list_ids(must_pass_failures)}.")
    if comparison:
        failures += _cost_growth(report, comparison)
        failures += unexcused_failures(comparison)
        if comparison.verdict == "regressed":
            failures.append("The run has regressed from its baseline.")
    report.exit_code = 1 if failures else 0
    if comparison and comparison.verdict == "inconclusive" and not comparison.unexcused:
        failures.append("The comparison with the baseline is inconclusive.")
        report.exit_code = report.exit_code or 3
    report.gate_failures = failures


def _failed_cases(report: Report) -> list[str]:
    if not report.run.settings.get("min_metrics"):
        return ["Every case must pass, unless there is a baseline or a minimum pass rate."]
    ids = list(dict.fromkeys(result.case_id for result in report.case_results if not is_left_to_metrics(result)))
    if not ids:
        return []
    remedy = "To allow that, set min_pass_rate."
    return [f"min_metrics allows wrong answers, and these failed in another way: {_list_ids(ids)}. {remedy}"]


def missed_floors(report: Report) -> list[str]:
    """A floor on a metric that has no value is missed too."""
    missed = []
    for name, floor in report.run.settings.get("min_metrics", {}).items():
        value = report.metrics.get(name)
        if value is None:
            problem = "it was not computed" if name in report.metrics else "the run has no metric of that name"
            missed.append(f"The floor of {floor:g} for {name} cannot be verified, because {problem}.")
        elif round(value, 12) < floor:
            shown = round(value, 3) if round(value, 3) < floor else value
            missed.append(f"The {name} of {shown:.12g} is below {floor:.12g}.")
    return missed


def has_held_its_baseline(report: Report) -> bool:
    """Whether the run could replace its own baseline, if it had one, without hiding anything that the gate found."""
    comparison = report.comparison
    if comparison is None:
        return True
    return comparison.verdict in ("unchanged", "improved") and not _cost_growth(report, comparison)


def unexcused_failures(comparison: Comparison) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for case_id, reason in comparison.unexcused.items():
        by_reason.setdefault(reason, []).append(case_id)
    failures = [f"Not excused by the baseline ({reason}): {_list_ids(ids)}." for reason, ids in by_reason.items()]
    if failures:
        failures.append("Mend them or, to accept them as known failures, make a new baseline.")
    return failures


def _list_ids(ids: list[str]) -> str:
    listed = ", ".join(ids[:_MOST_IDS])
    if len(ids) > _MOST_IDS:
        listed += f" and {len(ids) - _MOST_IDS:,} more"
    return listed


def _cost_growth(report: Report, comparison: Comparison) -> list[str]:
    limit = report.run.settings.get("max_cost_growth")
    if limit is None:
        return []
    cost = comparison.changes.get("cost_usd")
    if cost is None or cost.cases < comparison.changes["pass_rate"].cases:
        return ["max_cost_growth cannot be verified, because the cost of some cases is unknown."]
    if cost.new > cost.base * (1 + limit) + 1e-12:
        return [f"The cost per case grew from ${cost.base:.4g} to ${cost.new:.4g}, by more than {limit:.0%}."]
    return []
