"""What every route uses: the runs behind a request, and the kinds of response."""

import html
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from .._util.values import to_json
from .guard import FIXED_POLICY
from .opened import OpenRun
from .runs_folder import RunsFolder

_POLICY = re.compile(r'http-equiv="Content-Security-Policy"\s+content="([^"]+)"')


def runs_of(request: Request) -> RunsFolder:
    runs: RunsFolder = request.app.state.runs
    return runs


def parameter(request: Request, name: str) -> str:
    if name not in request.query_params:
        raise HTTPException(400, f"The address lacks the parameter {name}.")
    return request.query_params[name]


def run_path(request: Request) -> Path:
    """The folder of the run that `?run=KEY` names."""
    return runs_of(request).find(parameter(request, "run"))


def open_run(request: Request, key: str | None = None) -> OpenRun:
    """The run with this key, or else the one that `?run=KEY` names."""
    run: OpenRun = request.app.state.open_runs.get(run_path(request) if key is None else runs_of(request).find(key))
    return run


def json_response(data: object) -> Response:
    return Response(to_json(data), media_type="application/json")


def page_response(chunks: Iterable[str], status: int = 200) -> Response:
    """A page states its own policy, with the hash of its script. Only a header can forbid framing it."""
    text = "".join(chunks)
    own = html.unescape(_POLICY.findall(text)[0])
    return HTMLResponse(text.encode(errors="replace"), status, {"Content-Security-Policy": f"{own}; {FIXED_POLICY}"})


@cache
def asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
