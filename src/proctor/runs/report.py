"""The report that users hold, and the ways to get one from results, from disk, or from two runs."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import astuple, replace

from .._util.errors import ProctorError
from ..analysis.aggregate import Totals
from ..analysis.compare import PairedRuns
from ..analysis.gate import apply_gate
from ..model.case import TestCase
from ..model.comparison import METHOD, Baseline, Comparison
from ..model.report import CategorySummary, Report, RunInfo
from ..model.result import UNSEEN, group_by_case
from ..store.atomic import write_atomically
from ..store.baseline import dump_baseline, read_baseline, to_commit
from ..store.folder import RunFolder
from ..store.latest import check_started, names_latest
from ..store.results import ResultStore
from .metrics import add_metrics
from .records import ComparedRun

if TYPE_CHECKING:
    import pandas
    from langsmith import Client

RunLike = Report | Baseline | str | os.PathLike[str]
"""A report, a run folder, `latest`, or a baseline file."""
_MOST_NOTES = 10
_RUN_WITH_BASELINE = "To settle it, run the new agent with --baseline BASE, which tries only those cases again."


class EvalReport(Report):
    def __str__(self) -> str:
        from ..render.text import report_text

        return report_text(self)

    def __repr__(self) -> str:
        number, outcome = (self.passed, "passed") if self.has_verdict else (self.collected, "collected")
        return f"<EvalReport: {number} of {self.total_cases} {outcome}{', partial' * self.partial}>"

    def _repr_html_(self) -> str:
        from ..render.html import notebook_html

        return notebook_html(self)

    def render(self, format: str = "text") -> str:
        """As `text`, `json`, `html`, `junit`, `markdown` or `csv`."""
        from ..render import render

        return "".join(render(self, format))

    def save(self, path: str | os.PathLike[str], format: str) -> None:
        from ..render import render

        chunks = render(self, format)
        write_atomically(Path(path), (chunk.encode() for chunk in chunks))

    def to_dict(self) -> dict[str, Any]:
        """As the JSON report: plain data, with secrets masked."""
        return msgspec.json.decode(self.render("json"), type=dict[str, Any])

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each attempt, with the columns of the CSV report. What is unknown is missing, and never 0."""
        from ..render import table

        try:
            import pandas
        except ImportError:
            raise ProctorError("to_pandas needs pandas. Install it with: pip install pandas") from None
        frame = pandas.DataFrame(list(table.rows(self)), columns=table.columns(self))
        return frame.astype({"passed": "boolean", "steps": "Int64", "tokens": "Int64", "cost_usd": float})

    def save_baseline(self, path: str | os.PathLike[str]) -> None:
        """One small file to commit, and to pass as `baseline` later."""
        write_atomically(Path(path), dump_baseline(to_commit(as_baseline(self))))

    def push(
        self,
        *,
        dataset: str | None = None,
        experiment: str | None = None,
        extend_dataset: bool = False,
        client: "Client | None" = None,
    ) -> str:
        """Publish the run to LangSmith as an experiment, check that it arrived, and return its URL."""
        from ..langsmith import push

        return push(self, dataset=dataset, experiment=experiment, extend_dataset=extend_dataset, client=client)


class RunComparison(Comparison):
    def __str__(self) -> str:
        from ..render.text import comparison_text

        return comparison_text(self)


def _compare(runs: PairedRuns, new: Report, *, was_gated: bool) -> Comparison:
    """`was_gated` is whether the new run had this baseline, and so could run its flips again."""
    if new.run.settings.get("replay"):
        remedy = "The recording has no further attempt. To add some, run with --record and this baseline."
    elif was_gated and new.path and not new.case_results[0].rescored:
        remedy = "The run ended before that was settled. To go on, use `proctor resume`."
    else:
        remedy = _RUN_WITH_BASELINE
    found = runs.compare(ComparedRun.of_report(new).without_cases(), new.confirmations, remedy)
    return RunComparison(*astuple(found))


def build_report(
    cases: Sequence[TestCase],
    store: ResultStore,
    info: RunInfo,
    baseline: Baseline | None,
    stopped: str | None = None,
    paired: PairedRuns | None = None,
) -> EvalReport:
    """`paired` is these results beside the baseline, if they have been paired already."""
    results = store.results()
    must_pass = {case.case_id for case in cases if case.must_pass}
    totals: dict[str, Totals] = {}
    notes: Counter[str] = Counter()
    must_pass_failures = []
    for attempts in group_by_case(store.summaries()):
        first = attempts[0]
        if first.category not in totals:
            totals[first.category] = Totals()
        totals[first.category].add(attempts)
        for result in attempts:
            if result.trace.notes:
                notes.update(result.trace.notes)
        if first.case_id in must_pass and not all(result.passed for result in attempts):
            must_pass_failures.append(first.case_id)
    whole = Totals()
    for each in totals.values():
        whole.merge(each)

    missing = len(cases) * info.repeats - len(results)
    confirmations = sorted(store.confirmations, key=lambda result: (result.case_id, result.repeat))
    report = EvalReport(
        **whole.figures(),
        by_category={name: CategorySummary(**each.figures()) for name, each in totals.items()},
        case_results=results,
        cases=cases,
        run=info,
        path=store.path,
        spent_usd=whole.paid_usd + sum(result.paid_usd for result in confirmations),
        missing_attempts=missing,
        stopped=stopped if missing else None,
        confirmations=confirmations,
    )
    if info.settings.get("collect"):
        for summary in (report, *report.by_category.values()):
            summary.withhold_verdict()
    if baseline and not missing:
        paired = paired or ComparedRun.of_report(report).paired_with(baseline, baseline.method)
        report.comparison = _compare(paired, report, was_gated=True)
    report.notes = info.notes + [note for note, _ in notes.most_common(_MOST_NOTES)] + _advice(report)
    report.notes += add_metrics(report)
    apply_gate(report, must_pass_failures)
    return report


def _advice(report: Report) -> list[str]:
    advice = []
    if not report.has_verdict:
        advice.append("No scorer or gate was applied. To score the answers, use `proctor rescore`.")
    if report.run.left_out is not None:
        advice.append("This is no verdict on the suite, and its gate was not applied. For that, run without --failed.")
    if unchecked := dict.fromkeys(name for case in report.cases for name in case.unchecked):
        advice.append(f"The cases ask for criteria that were not checked: {', '.join(unchecked)}.")
    if report.attempts and not report.steps_known and report.case_results[0].spend == UNSEEN and not report.errors:
        advice.append(
            "No model or tool call was seen. Calls outside LangChain, or on the agent's own threads, "
            "can be reported with AgentOutput or proctor.record_model_call."
        )
    seconds = report.latency_ms.get("mean", 0) * report.attempts / 1000
    settings = report.run.settings
    is_serial = not settings.keys() & {"concurrency", "dask"} and (settings.get("processes") or 0) <= 1
    if is_serial and report.attempts > 2 and seconds > 3:
        advice.append(f"The cases ran one at a time, for {seconds:,.0f} s. Raise concurrency (-j) if the agent allows.")
    flips = report.comparison.flips if report.comparison else []
    is_live = not settings.get("replay")
    if is_live and any(flip.confirmed and flip.base_attempts < 3 for flip in flips):
        advice.append("A baseline made with --repeats 5 confirms a break in fewer attempts, and misses fewer.")
    return advice


def load_run(run: str | os.PathLike[str]) -> EvalReport:
    """The report of a stored run: a run folder, or `latest`."""
    folder = _open(run)
    cases = folder.cases()
    report = build_report(cases, folder.results(cases), folder.info, folder.baseline())
    report.experiment_url = folder.experiment_url()
    return report


def _open(run: str | os.PathLike[str]) -> RunFolder:
    if names_latest(run):
        check_started()
    return RunFolder.open(run)


def as_baseline(run: RunLike) -> Baseline:
    if isinstance(run, Baseline):
        return run
    if isinstance(run, str | os.PathLike):
        if Path(run).is_file():
            return replace(read_baseline(Path(run)), source=os.fspath(run))
        return ComparedRun.of_folder(_open(run)).as_baseline()
    if not isinstance(run, Report):
        raise ProctorError(f"Expected a report, a run folder or a baseline file, not a {type(run).__name__}.")
    return ComparedRun.of_report(run).as_baseline()


def compare(base: RunLike, new: RunLike) -> Comparison:
    """Pair two runs' cases by id, and tell whether the second is better or worse than chance explains."""
    before = as_baseline(base)
    if isinstance(new, str | os.PathLike) and not Path(new).is_file():
        new = load_run(new)
    if not isinstance(new, Report):
        after = as_baseline(new)
        found = PairedRuns(before, after.records()).compare(after, [], _RUN_WITH_BASELINE)
        return RunComparison(*astuple(found))
    # Its extra attempts are evidence against any baseline, by the method that chose them.
    method = new.comparison.method if new.comparison else METHOD
    return _compare(ComparedRun.of_report(new).paired_with(before, method), new, was_gated=False)
