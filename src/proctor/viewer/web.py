"""What every route uses: the runs behind a request, and the kinds of response."""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from functools import cache
from html import unescape
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote, urlencode

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from .._util.errors import ProctorError
from .._util.values import to_json
from ..render import html
from . import charts
from .guard import FIXED_POLICY
from .opened import OpenRun, stamp_of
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


def is_quick(request: Request) -> bool:
    """Somebody waits for this page, so it may leave a slow part to the update that its script asks for next."""
    return "proctor-update" not in request.headers


def stamp_of_runs(folder: RunsFolder, keys: Iterable[str]) -> str:
    return " ".join(stamp_of(folder.find(key)) for key in keys)


def folder_stamp(folder: RunsFolder) -> str:
    """It changes when any run does, or one comes or goes."""
    digest = hashlib.sha256()
    for key, path in sorted(folder.keys().items()):
        digest.update(key.encode())
        with contextlib.suppress(OSError, ProctorError):
            digest.update(stamp_of(folder.checked(path)).encode())
    return digest.hexdigest()


def json_response(data: object) -> Response:
    return Response(to_json(data), media_type="application/json")


def page_response(chunks: Iterable[str], status: int = 200) -> Response:
    """A page states its own policy, with the hash of its script. Only a header can forbid framing it."""
    text = "".join(chunks)
    own = unescape(_POLICY.findall(text)[0])
    return HTMLResponse(text.encode(errors="replace"), status, {"Content-Security-Policy": f"{own}; {FIXED_POLICY}"})


@cache
def asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def script_with(facts: object, names: Iterable[str]) -> str:
    """These scripts, which find the facts in `served`."""
    return f"const served = {htmlsafe_json_dumps(facts)};\n" + "".join(map(asset, names))


def own_page(template: str, facts: object, status: int = 200, /, **values: object) -> Response:
    """A page that is not a report's, in the same layout."""
    script = html.asset("base.js") + script_with(facts, ["served.js", "lists.js"])
    style = html.asset("page.css") + asset("viewer.css") + asset("lists.css")
    values |= {"served": html.Served(script), "script": script, "style": style, "status": status}
    return page_response(_templates.get_template(template).generate(values), status)


def run_url(key: str) -> str:
    return f"/runs/{quote(key)}"


def suite_url(name: str) -> str:
    return "/suite?" + urlencode({"name": name})


def case_url(suite: str, case_id: str) -> str:
    return "/case?" + urlencode({"suite": suite, "id": case_id})


_templates = html.templates().overlay(
    loader=jinja2.FunctionLoader(lambda name: html.asset(name) if name == "layout.html" else asset(name))
)
_templates.filters = _templates.filters | {"run_url": run_url, "suite_url": suite_url, "case_url": case_url}
_templates.filters["case_fragment"] = lambda case_id: "#" + urlencode({"case": case_id})
_templates.globals = {**_templates.globals, "charts": charts}
