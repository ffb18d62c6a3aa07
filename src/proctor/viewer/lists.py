"""The pages that show several runs: all of them, a suite's, and one case's."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._util.errors import ProctorError
from ..render import figures
from ..render.html.data import brief_question
from ..runs.listing import ListedRun
from . import history
from .opened import OpenRun
from .runs_folder import NoSuchRun, RunsFolder
from .web import folder_stamp, is_quick, own_page, parameter, runs_of

MOST_ROWS = 200
MOST_SUITES = 3
_MANY_CASES = 50_000


def all_runs(request: Request) -> Response:
    folder = runs_of(request)
    stamp = folder_stamp(folder)
    runs = folder.listed()
    suites: dict[str, list[ListedRun]] = {}
    for run in runs:
        if run.suite is not None:
            suites.setdefault(run.suite, []).append(run)
    plotted = [(name, own) for name, own in suites.items() if any(run.is_whole for run in own)]
    recent = dict(plotted[:MOST_SUITES])
    return own_page("runs.html", {"stamp": stamp}, folder=folder, suites=recent, **_table(request, runs))


def suite(request: Request) -> Response:
    folder = runs_of(request)
    stamp = folder_stamp(folder)
    name = parameter(request, "name")
    runs = _runs_of_suite(folder, name)
    is_deferred = is_quick(request) and sum(run.cases or 0 for run in runs[: history.MOST_RUNS]) > _MANY_CASES
    matrix = None if is_deferred else history.matrix(folder, runs)
    facts = {"stamp": None if is_deferred else stamp}
    return own_page("suite.html", facts, name=name, matrix=matrix, **_table(request, runs))


def case(request: Request) -> Response:
    folder = runs_of(request)
    stamp = folder_stamp(folder)
    name, case_id = parameter(request, "suite"), parameter(request, "id")
    runs = _runs_of_suite(folder, name)
    searched = runs if "all" in request.query_params else runs[: history.MOST_RUNS]
    found = history.appearances(folder, searched, case_id)
    return own_page(
        "history.html",
        {"stamp": stamp},
        name=name,
        case_id=case_id,
        appearances=found,
        question=next((brief_question(each.case) for each in found if each.case), ""),
        unsearched=len(runs) - len(searched),
    )


def previous_run(folder: RunsFolder, key: str) -> str:
    """The key of the last whole run of the same suite before this one. One of the same variant comes first."""
    runs = folder.listed()
    this = next((run for run in runs if run.path == key), None)
    if this is None:
        raise NoSuchRun(f"There is no run {key} in {folder.path}.")
    group = key.partition("/")[0]
    earlier = [
        run
        for run in runs[runs.index(this) :]
        if run.suite == this.suite and run.is_whole and run.path.partition("/")[0] != group
    ]
    if not earlier:
        raise ProctorError(f"The suite {this.suite} has no whole run before this one. Choose two in the list of runs.")
    return max(earlier, key=lambda run: run.variant == this.variant).path


def _runs_of_suite(folder: RunsFolder, name: str) -> list[ListedRun]:
    if runs := [run for run in folder.listed() if run.suite == name]:
        return runs
    raise NoSuchRun(f"There is no run of the suite {name} in {folder.path}.")


def _table(request: Request, runs: Sequence[ListedRun]) -> dict[str, object]:
    shown = runs if "all" in request.query_params else runs[:MOST_ROWS]
    progress = {run.path: _progress(runs_of(request), run) for run in shown if run.verdict == "running"}
    return {"runs": runs, "shown": shown, "progress": progress}


def _progress(folder: RunsFolder, listed: ListedRun) -> str:
    try:
        run = OpenRun(folder.find(listed.path))
        attempts = [each for results in run.index().attempts.values() for each in results]
        planned = figures.count(len(run.cases()) * listed.repeats, "attempt")
    except ProctorError as error:
        return str(error)
    return f"{len(attempts):,} of {planned} made, {sum(each.has_failed for each in attempts):,} failed"


routes = [Route("/", all_runs), Route("/suite", suite), Route("/case", case)]
