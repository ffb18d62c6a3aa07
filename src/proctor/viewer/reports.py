"""The report page and the grid, served without their details, and the routes that their scripts ask."""

import contextlib
import dataclasses
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlencode

from msgspec import Raw
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from .._util.errors import ProctorError
from .._util.values import to_json
from ..model.comparison import Comparison
from ..model.report import Report
from ..model.result import CaseResult
from ..render import comparisons, figures, html
from ..render.html import grid
from ..render.html.data import Entries
from ..render.html.plots import Plots
from ..runs.listing import is_running
from ..runs.overview import source_sizes
from ..runs.ranking import Ranking, load_ranking
from ..store.group import find_group
from . import labels
from .lists import previous_run
from .opened import OpenRun
from .web import (
    asset,
    is_quick,
    json_response,
    open_run,
    own_page,
    page_response,
    parameter,
    run_url,
    runs_of,
    script_with,
    stamp_of_runs,
    suite_url,
)

SCRIPTS = ["served.js", "panel.js", "labels.js"]
"""Each runs after the page's own, before the cases are shown."""
STYLES = ["viewer.css", "labels.css"]
_FIRST_ROWS = 100
_FIRST_SECONDS = 0.2
_BATCH_SECONDS = 1.5
_SLOW_BYTES = 20_000_000


def run_page(request: Request) -> Response:
    key = request.path_params["key"]
    runs = runs_of(request)
    if find_group(runs.find(key)):
        variants = runs.variants_of(key)
        if notice := _notice_of_wait(request, variants.values()):
            return notice
        stamp = stamp_of_runs(runs, variants.values())
        return _grid_page(request, load_ranking(runs.find(key)), variants, stamp)
    run = open_run(request, key)
    report = run.overview()
    links = {}
    if baseline := _baseline_key(request, report.comparison):
        links["Baseline"] = run_url(baseline)
    if report.has_verdict and not report.partial and report.run.left_out is None:
        links["Compare with previous"] = "/compare?" + urlencode({"run": key})
    if not run.is_running:
        return _report_page(request, key, run, report, links)
    planned = figures.count(report.attempts + report.missing_attempts, "attempt")
    progress = f"The run is going: {report.attempts:,} of {planned} are made. The figures are of those alone."
    if not report.partial:
        progress = "The run is going: every case has been tried, and its verdict is not settled yet."
    report = dataclasses.replace(report, gate_failures=[progress])
    return _report_page(request, key, run, report, {}, outcome="running")


def comparison_page(request: Request) -> Response:
    key = parameter(request, "run")
    if "base" not in request.query_params:
        return RedirectResponse("/compare?" + urlencode({"base": previous_run(runs_of(request), key), "run": key}))
    base = parameter(request, "base")
    if notice := _notice_of_wait(request, [base, key]):
        return notice
    run = open_run(request)
    comparison = run.compared_with(open_run(request, base), base)
    report = dataclasses.replace(run.overview(), comparison=comparison, gate_failures=[])  # It had another gate.
    links = {"Baseline": run_url(base), "This run": run_url(key), "Swap": "?" + urlencode({"base": key, "run": base})}
    return _report_page(request, key, run, report, links, outcome=comparisons.verdict(comparison))


def ranking_page(request: Request) -> Response:
    runs = runs_of(request)
    keys = {runs.find(key): key for key in request.query_params.getlist("run")}
    if len(keys) < 2:
        raise ProctorError("A ranking needs at least two runs. Tick them in the list of runs.")
    if notice := _notice_of_wait(request, keys.values()):
        return notice
    stamp = stamp_of_runs(runs, keys.values())
    ranking = load_ranking(*keys)
    variants = {name: keys[Path(str(report.path))] for name, report in ranking.reports.items()}
    return _grid_page(request, ranking, variants, stamp)


def rows(request: Request) -> Response:
    """A line of JSON for each batch. `since` is the `end` that an earlier answer gave."""
    run = open_run(request)
    if request.query_params.get("id") not in (None, run.folder.info.id):
        raise ProctorError("Another run has taken this one's folder. Load the page again.")
    comparison = _comparison(request, run)
    since = request.query_params.get("since", "")
    # When a run ends, its comparison may have something to say of any case.
    case_ids = run.worst_first(comparison, int(since) if since.isdecimal() and run.is_running else 0)
    made = {} if request.query_params.get("base") else run.rows
    return StreamingResponse(_batches(run, case_ids, Entries(comparison), made), media_type="application/x-ndjson")


def row(request: Request) -> Response:
    """Of one case, for a page that is to open it before all the rows have come."""
    run = open_run(request)
    case = run.case(parameter(request, "case"))
    [attempts] = run.attempts([case.case_id])
    return json_response(Entries(_comparison(request, run)).row(attempts, case))


def details(request: Request) -> Response:
    run = open_run(request)
    case = run.case(parameter(request, "case"))
    [attempts] = run.attempts([case.case_id])
    confirmations = run.confirmations_of(case.case_id)
    comparison = _comparison(request, run)
    baseline = _baseline_results(request, comparison, case.case_id)
    shown = Entries(comparison, confirmations).details(attempts, case, baseline)
    labels.add_to(shown["attempts"], run, case, [*attempts.results, *confirmations])
    return json_response(shown)


def _notice_of_wait(request: Request, keys: Iterable[str]) -> Response | None:
    """To compare runs takes all their results. The browser shows this page while it waits for the real one."""
    size = sum(sum(source_sizes(runs_of(request).find(key))) for key in keys)
    if size < _SLOW_BYTES or "wait" in request.query_params or not is_quick(request):
        return None
    query = urlencode([*request.query_params.multi_items(), ("wait", "")])
    return own_page("wait.html", {"next": f"?{query}"}, megabytes=size // 10**6)


def _report_page(
    request: Request, key: str, run: OpenRun, report: Report, links: dict[str, str], outcome: str | None = None
) -> Response:
    lacks_plots = run.is_large and is_quick(request) and run.plots.value is None
    plots = _unread_plots() if lacks_plots else run.plots()
    if "/" in key:
        links = {"All variants": run_url(key.partition("/")[0])} | links
    links = {"Suite history": suite_url(report.run.name)} | links
    facts = {
        "run": key,
        "runId": report.run.id,
        "base": request.query_params.get("base", ""),
        "suites": {key: report.run.name},
        "stamp": run.stamp,
        "lacksPlots": lacks_plots,
    }
    served = _served("run.js", facts, links)._replace(plots=plots, outcome=outcome)
    response = page_response(html.chunks(report, served))
    response.background = BackgroundTask(run.read_ahead)  # While the browser draws the page.
    return response


def _grid_page(request: Request, ranking: Ranking, variants: dict[str, str], stamp: str) -> Response:
    suites = {variants[name]: report.run.name for name, report in ranking.reports.items()}
    columns = [run_url(variants[name]) for name in ranking.reports]
    facts = {"variants": variants, "columns": columns, "suites": suites, "stamp": stamp}
    served = _served("grid.js", facts, {"Suite history": suite_url(next(iter(suites.values())))})
    if any(is_running(runs_of(request).find(key)) for key in variants.values()):
        served = served._replace(outcome="running")
    return page_response(grid.chunks(ranking, served))


def _served(script: str, facts: object, links: dict[str, str]) -> html.Served:
    return html.Served(script_with(facts, [*SCRIPTS, script]), "".join(map(asset, STYLES)), links)


def _unread_plots() -> Plots:
    plots = Plots()
    plots.cost.why_missing = plots.latency.why_missing = "the results are still being read"
    return plots


def _comparison(request: Request, run: OpenRun) -> Comparison | None:
    if base := request.query_params.get("base"):
        return run.compared_with(open_run(request, base), base)
    return run.overview().comparison if run.has_baseline else None


def _baseline_key(request: Request, comparison: Comparison | None) -> str | None:
    """The baseline is looked for by its id. The path that a run has stored may lead anywhere."""
    if base := request.query_params.get("base"):
        return base
    return runs_of(request).key_of(comparison.baseline_id) if comparison and comparison.baseline_id else None


def _baseline_results(request: Request, comparison: Comparison | None, case_id: str) -> list[CaseResult]:
    """A case can be read without them, and its details then say that the prompts were not compared."""
    with contextlib.suppress(ProctorError):
        if key := _baseline_key(request, comparison):
            return open_run(request, key).results_of(case_id)
    return []


def _batches(run: OpenRun, case_ids: list[str], entries: Entries, made: dict[str, Raw]) -> Iterator[bytes]:
    """The first is sent as soon as it fills the table. `made` holds the rows that need not be made again."""
    missing = {case_id for case_id in case_ids if case_id not in made}
    unread = run.attempts(case_id for case_id in case_ids if case_id in missing)
    cases = run.cases()
    batch: list[Raw] = []
    due = time.monotonic() + _FIRST_SECONDS
    try:
        for count, case_id in enumerate(case_ids, 1):
            if case_id in missing:
                made[case_id] = Raw(to_json(entries.row(next(unread), cases[case_id])))
            batch.append(made[case_id])
            if count < len(case_ids) and (count == _FIRST_ROWS or time.monotonic() > due):
                note = f"Read {count:,} of {len(case_ids):,} cases so far, the failed ones first. Counts are of those."
                yield to_json({"rows": batch, "note": note}) + b"\n"
                batch, due = [], time.monotonic() + _BATCH_SECONDS
    except ProctorError as error:
        yield to_json({"rows": batch, "problem": str(error)}) + b"\n"
    else:
        note = "More are to come: the run is going." if run.is_running else ""
        yield to_json({"rows": batch, "note": note, "end": run.index().end}) + b"\n"


routes = [
    Route("/runs/{key:path}", run_page),
    Route("/compare", comparison_page),
    Route("/ranking", ranking_page),
    Route("/api/rows", rows),
    Route("/api/row", row),
    Route("/api/details", details),
]
