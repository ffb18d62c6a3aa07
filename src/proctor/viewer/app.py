"""The routes behind their guard."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

from .._util.errors import ProctorError
from ..render.figures import visible
from . import labels, reports
from .guard import OwnSiteOnly
from .opened import OpenRuns
from .runs_folder import NoSuchRun, RunsFolder


def create_app(runs: RunsFolder) -> ASGIApp:
    app = Starlette(
        routes=[*labels.routes, *reports.routes],
        exception_handlers=dict.fromkeys([HTTPException, ProctorError, Exception], _explain),
    )
    app.state.runs = runs
    app.state.open_runs = OpenRuns()
    return OwnSiteOnly(app)


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, ProctorError):
        status, message = 404 if isinstance(error, NoSuchRun) else 422, str(error)
    else:
        status, message = 500, f"This cannot be shown: {error!r}"
    return PlainTextResponse(visible(message), status)
