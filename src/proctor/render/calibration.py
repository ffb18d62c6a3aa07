"""A calibration, for a terminal."""

from ..analysis.calibration import Calibration, Labelled, Rate
from .figures import count, one_line, percent
from .screen import Screen

MAX_LISTED = 20


def calibration_text(result: Calibration, *, color: bool = False, width: int | None = None) -> str:
    screen = Screen(width)
    screen.heading(f"The scorer against {count(result.agreement.total, 'label')}")
    for note in result.notes:
        screen.prose("  ", one_line(note))
    screen.table(
        [
            ["", "scorer passed", "scorer failed"],
            ["labelled pass", f"{result.true_pass:,}", f"{result.false_fail:,}"],
            ["labelled fail", f"{result.false_pass:,}", f"{result.true_fail:,}"],
        ],
        indent="  ",
    )
    screen.gap()
    figures = {
        "Agreement": _rate(result.agreement),
        "Cohen's kappa": ["undefined" if result.kappa is None else f"{result.kappa:.3f}"],
        "False passes": _rate(result.false_pass_rate),
        "False fails": _rate(result.false_fail_rate),
    }
    if result.best_threshold is not None:
        figures["Best threshold"] = [f"{result.best_threshold:.4g}", f"kappa {result.best_kappa:.3f} on these answers"]
    screen.labelled(figures)
    _listing(screen, "Disagreements", result.disagreements)
    _listing(screen, "Not scored: a false fail if labelled pass, and otherwise left out", result.unscored)
    return screen.text(color)


def _rate(rate: Rate) -> list[str]:
    if rate.value is None:
        return ["no answer with that label was scored"]
    low, high = map(percent, rate.interval)
    return [percent(rate.value), f"{rate.count:,} of {rate.total:,}", f"95% interval {low} to {high}"]


def _listing(screen: Screen, title: str, answers: list[Labelled]) -> None:
    if answers:
        screen.heading(title)
    for each in answers[:MAX_LISTED]:
        score = "no score" if each.score is None else f"scored {each.score:.2f}"
        verdict = f"labelled {'pass' if each.label else 'fail'}, {score}"
        attempt = f", attempt {each.repeat + 1}" if each.repeat else ""
        screen.prose(f"  {one_line(each.case_id)}{attempt}  ", f"{verdict}: {one_line(each.reason)}".removesuffix(": "))
    if len(answers) > MAX_LISTED:
        screen.prose("  ", f"... and {len(answers) - MAX_LISTED:,} more. --json lists all.")
