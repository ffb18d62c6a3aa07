"""A report as an experiment's metadata and summary feedback."""

from collections.abc import Iterable
from dataclasses import fields

from ..model.report import VERDICT_FIGURES, Report, RunInfo, Summary
from ..model.trace import ModelCall, ToolCall
from ..render.metrics import overall
from .examples import Link
from .masking import Data, Mask, as_object
from .upload import feedback_key

MAX_SCORE, MIN_SCORE = 99_999, 0.001
"""LangSmith refuses a larger score, and keeps four decimal places, which would misstate a smaller one."""
_MOST_LABELS = 20
"""Each summary score is a request of its own."""
_SETTINGS = ("timeout", "concurrency", "pass_threshold")
"""The others may hold cases, rubrics or headers."""


def run_metadata(run: RunInfo) -> Data:
    """What the experiment and each of its runs carry."""
    known = {"agent": run.agent, "revision_id": run.git_commit, "num_repetitions": run.repeats}
    return as_object({key: value for key, value in known.items() if value})


def experiment_metadata(report: Report, mask: Mask) -> Data:
    models, tools = set(), set()
    for result in report.case_results:
        for span in result.trace.spans:
            if isinstance(span, ModelCall):
                models.add(span.model or span.name)
            elif isinstance(span, ToolCall):
                tools.add(span.name)
    metadata = {
        **run_metadata(report.run),
        **_figures(report),
        "categories": [{"category": name, **_figures(summary)} for name, summary in _categories(report, mask)],
        **_metrics_metadata(report, mask),
        "missing_attempts": report.missing_attempts,
        "left_out_cases": report.run.left_out,
        "verdict": report.comparison and report.comparison.verdict,
        "models": sorted(name for name in models if name and mask.shows("ls_model_name", name)),
        "tools": [{"name": name} for name in sorted(tools)],
        "settings": {name: value for name, value in report.run.settings.items() if name in _SETTINGS},
        "versions": report.run.versions,
    }
    if (commit := report.run.git_commit) and mask.shows("revision_id", commit):
        metadata["git"] = {"commit": commit}
    return mask.metadata(as_object(metadata))


def dataset_metadata(links: Iterable[Link], mask: Mask) -> Data:
    """LangSmith shows the examples as they were at `dataset_version`."""
    versions, splits = zip(*((link.version, link.splits) for link in links), strict=True)
    return {"dataset_version": max(versions), **mask.metadata({"dataset_splits": sorted(set().union(*splits))})}


def summary_scores(report: Report, mask: Mask) -> dict[str, float]:
    figures = _figures(report)
    names = ("pass_rate", "avg_correctness", "avg_efficiency", "avg_steps", "total_tokens", "total_cost_usd")
    scores = {name: figures.get(name) for name in names}
    if (k := max(report.pass_at_k, default=1)) > 1:
        scores |= {f"pass@{k}": report.pass_at_k[k], f"pass^{k}": report.pass_hat_k[k]}
    if report.has_verdict:
        scores |= {f"pass_rate:{name}": summary.overall_pass_rate for name, summary in _categories(report, mask)}
    for name, value in _metrics(report, mask).items():
        if value is not None and (value == 0 or MIN_SCORE <= abs(value) <= MAX_SCORE):
            scores[f"metric:{name}" if name in scores else name] = value
    return {
        feedback_key(name): float(score)
        for name, score in scores.items()
        if score is not None and score <= MAX_SCORE and not (name == "total_cost_usd" and 0 < score < MIN_SCORE)
    }


def _shows_labels(report: Report, mask: Mask) -> bool:
    """Labels are expected values, which a mask may hide."""
    return not mask.active and report.classification is not None and len(report.classification.labels) <= _MOST_LABELS


def _metrics(report: Report, mask: Mask) -> dict[str, float | None]:
    if _shows_labels(report, mask):
        return report.metrics
    return {name: value for name, value in overall(report).items() if not (mask.active and ":" in name)}


def _metrics_metadata(report: Report, mask: Mask) -> Data:
    metadata: Data = {"metrics": _metrics(report, mask)} if report.metrics else {}
    if report.classification and _shows_labels(report, mask):
        metadata["confusion"] = report.classification.confusion
    return metadata


def _categories(report: Report, mask: Mask) -> list[tuple[str, Summary]]:
    return [(name, summary) for name, summary in report.by_category.items() if mask.shows("category", name)]


def _figures(summary: Summary) -> Data:
    """A total that misses some calls goes under another name, so that it is not read as the whole."""
    figures = {field.name: getattr(summary, field.name) for field in fields(Summary)}
    if not summary.has_verdict:
        figures |= dict.fromkeys(VERDICT_FIGURES)
    figures["pass_rate"] = figures.pop("overall_pass_rate")
    for name, gaps in (("total_tokens", summary.uncounted_calls), ("total_cost_usd", summary.unpriced_calls)):
        if gaps and (known := figures.pop(name)):
            figures[f"{name}_at_least"] = known
    if not figures.pop("steps_known"):
        del figures["avg_steps"]
    for name in ("judge_spend", "user_spend"):
        if (spend := figures.pop(name)).cost_usd:
            suffix = "_at_least" if spend.unpriced_calls else ""
            figures[f"{name}_usd{suffix}"] = spend.cost_usd
    return figures
