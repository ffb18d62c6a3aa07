"""The report page and the grid, served without their details, and the routes that their scripts ask."""

from jinja2.utils import htmlsafe_json_dumps
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..render import html
from ..render.html import grid
from ..render.html.data import Entries
from ..runs.ranking import load_ranking
from ..store.group import find_group
from . import labels
from .web import asset, json_response, open_run, page_response, parameter, runs_of

SCRIPTS = ["served.js", "labels.js"]
"""Each runs after the page's own, before the cases are shown."""
STYLES = ["labels.css"]


def run_page(request: Request) -> Response:
    key = request.path_params["key"]
    runs = runs_of(request)
    if find_group(runs.find(key)):
        facts = {"variants": runs.variants_of(key)}
        return page_response(grid.chunks(load_ranking(runs.find(key)), _served("grid.js", facts)))
    run = open_run(request, key)
    return page_response(html.chunks(run.overview(), _served("run.js", {"run": key})._replace(plots=run.plots())))


def rows(request: Request) -> Response:
    run = open_run(request)
    comparison = run.overview().comparison
    entries = Entries(comparison)
    cases = run.cases()
    return json_response([entries.row(each, cases[each.id]) for each in run.attempts(run.worst_first(comparison))])


def details(request: Request) -> Response:
    run = open_run(request)
    case = run.case(parameter(request, "case"))
    [attempts] = run.attempts([case.case_id])
    confirmations = run.confirmations_of(case.case_id)
    shown = Entries(run.overview().comparison, confirmations).details(attempts, case)
    labels.add_to(shown["attempts"], run, case, [*attempts.results, *confirmations])
    return json_response(shown)


def _served(script: str, facts: object) -> html.Served:
    scripts = [f"const served = {htmlsafe_json_dumps(facts)};\n", *map(asset, [*SCRIPTS, script])]
    return html.Served("".join(scripts), "".join(map(asset, STYLES)))


routes = [Route("/runs/{key:path}", run_page), Route("/api/rows", rows), Route("/api/details", details)]
