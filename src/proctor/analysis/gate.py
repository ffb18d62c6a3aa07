"""Decides whether a run passes."""

from ..model.report import Report


def apply_gate(report: Report, must_pass_failures: list[str]) -> None:
    """Set the report's `gate_failures` and `exit_code`, by the settings that its run stored."""
    comparison = report.comparison
    min_pass_rate = report.run.settings.get("min_pass_rate")
    max_cost_growth = report.run.settings.get("max_cost_growth")
    failures = []
    if report.partial:
        failures.append(f"The run is partial: {report.missing_attempts:,} attempts are missing.")
    elif not report.total_cases:
        failures.append("There are no cases.")
    if min_pass_rate is None:
        if comparison is None and report.failed:
            failures.append("Every case must pass, unless there is a baseline or a minimum pass rate.")
    elif round(report.overall_pass_rate, 12) < min_pass_rate:
        failures.append(f"The pass rate of {report.overall_pass_rate:.1%} is below {min_pass_rate:.1%}.")
    if must_pass_failures:
        more = f" and {len(must_pass_failures) - 10} more" if len(must_pass_failures) > 10 else ""
        failures.append(f"Marked must_pass, and did not: {', '.join(must_pass_failures[:10])}{more}.")
    if comparison and max_cost_growth is not None:
        failures += _cost_growth(report, max_cost_growth)
    if comparison and comparison.verdict == "regressed":
        failures.append("The run has regressed from its baseline.")
    report.exit_code = 1 if failures else 0
    if comparison and comparison.verdict == "inconclusive":
        failures.append("The comparison with the baseline is inconclusive.")
        report.exit_code = report.exit_code or 3
    report.gate_failures = failures


def _cost_growth(report: Report, limit: float) -> list[str]:
    assert report.comparison
    cost = report.comparison.changes.get("cost_usd")
    if cost is None or cost.cases < report.comparison.changes["pass_rate"].cases:
        return ["max_cost_growth cannot be verified, because the cost of some cases is unknown."]
    if cost.new > cost.base * (1 + limit) + 1e-12:
        return [f"The cost per case grew from ${cost.base:.4g} to ${cost.new:.4g}, by more than {limit:.0%}."]
    return []
