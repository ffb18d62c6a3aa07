"""The routes behind their guard."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from .._util.errors import ProctorError
from ..render.figures import visible
from . import labels, lists, reports
from .guard import OwnSiteOnly
from .opened import OpenRuns
from .runs_folder import NoSuchRun, RunsFolder
from .web import folder_stamp, is_quick, own_page, runs_of, stamp_of_runs


def create_app(runs: RunsFolder) -> ASGIApp:
    app = Starlette(
        routes=[Route("/api/stamp", _stamp), *labels.routes, *lists.routes, *reports.routes],
        exception_handlers=dict.fromkeys([HTTPException, ProctorError, Exception], _explain),
    )
    app.state.runs = runs
    app.state.open_runs = OpenRuns()
    return OwnSiteOnly(app)


def _stamp(request: Request) -> Response:
    """Pages ask for this every second, to learn whether they are out of date."""
    keys = request.query_params.getlist("run")
    return PlainTextResponse(stamp_of_runs(runs_of(request), keys) if keys else folder_stamp(runs_of(request)))


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, ProctorError):
        status, message = 404 if isinstance(error, NoSuchRun) else 422, str(error)
    else:
        status, message = 500, f"This cannot be shown: {error!r}"
    if request.url.path.startswith("/api/") or not is_quick(request):
        return PlainTextResponse(visible(message), status)
    return own_page("problem.html", {}, status, message=visible(message))
