"""Proctor as a Harnest evaluation runner: `entrypoint: proctor.harnest:run`."""

import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .agents.http import HttpAgent
from .agents.http_clients import LentClient
from .cli.terminal import say
from .datasets import SUFFIXES
from .model.case import TestCase
from .model.errors import ProctorError, unknown
from .model.result import CaseResult
from .model.values import scrub
from .references import search_in
from .render import FORMATS
from .report import EvalReport
from .run import Interrupted
from .suite import Suite, anchored, load_suite, normalised

MOST_AT_ONCE = 8
"""The app that Harnest builds for a runner queues any more, and the wait would count as the agent's time."""
RUN_FOLDER, URL_FILE, ERROR_FILE = "run", "experiment-url.txt", "error.txt"
_WHERE = "The runner's options"
_EVALSET = ".evalset.json"
_SETTLE_SECONDS = 10.0
_CANNOT_APPLY = {
    "processes": "the agent runs in Harnest's own process",
    "dask": "the agent runs in Harnest's own process",
    "record": "a served agent's model calls cannot be recorded",
    "replay": "a served agent's model calls cannot be replayed",
}


def run(context: Any) -> Any:
    """Evaluate the agent behind an `EvalRunnerContext`, and return an `EvalRunnerResult`."""
    from harnest.evaluation import EvalRunnerResult

    folder = Path(context.report_dir)
    try:
        report = _evaluate(context.client, Path(context.project_dir).absolute(), folder, context.options)
    except Exception as error:  # Harnest keeps only the name of its class.
        cause = str(error) if isinstance(error, ProctorError) else traceback.format_exc()
        say(f"Proctor: {cause}")
        (folder / ERROR_FILE).write_text(f"{scrub(cause)}\n", encoding="utf-8")
        raise
    status = "not_evaluated" if not report.cases else "failed" if report.exit_code else "passed"
    names = dict.fromkeys([FORMATS["json"], *FORMATS.values(), *([URL_FILE] if report.experiment_url else [])])
    return EvalRunnerResult(status, tuple(names))


def _evaluate(client: Any, project: Path, folder: Path, options: Mapping[str, Any]) -> EvalReport:
    suite, cases = _load(project, options)
    notes = _fit_to_harnest(suite, cases)
    lent = LentClient(client, project.name)
    agent = HttpAgent(lent)
    prepared = suite.new_run(cases, agent)

    def after(result: CaseResult) -> None:
        if result.status == "timeout":  # If it blocks the app's one event loop, the next case would pay for that.
            lent.settle(_SETTLE_SECONDS)

    prepared.on_result = after
    with lent.borrowed(lambda: say("Proctor: waiting for a request that the agent will not let go of.")):
        try:
            report = prepared.start(suite.info(), folder / RUN_FOLDER)
        except Interrupted as interruption:
            _save(interruption.report, folder)
            raise
        report.notes += notes
        _save(report, folder)
        say(f"{report}\nReports are in {folder}")
    if prepared.guards.is_set_up_fault:
        raise ProctorError(prepared.guards.stopped)
    if suite.push_options:
        url = report.experiment_url = report.push(**suite.push_options)
        (folder / URL_FILE).write_text(f"{url}\n", encoding="utf-8")
        _save(report, folder)
        say(f"Pushed to {url}")
    return report


def _save(report: EvalReport, folder: Path) -> None:
    for format, name in FORMATS.items():
        report.save(folder / name, format)


def _load(project: Path, options: Mapping[str, Any]) -> tuple[Suite, list[TestCase]]:
    given = normalised(options)
    name = given.pop("suite", None)
    if not (name and isinstance(name, str)):
        raise ProctorError(f"{_WHERE} need `suite`: the name of a file in datasets/, or a path.")
    if "agent" in given:
        raise ProctorError(f"{_WHERE}: agent cannot be set, because Harnest supplies the agent. Remove it.")
    Suite.parse(given, _WHERE)
    overrides = anchored(given, project)
    suite, cases = load_suite(_find(project, name), {**overrides, "agent": None}, _WHERE)
    for setting, reason in _CANNOT_APPLY.items():
        if getattr(suite, setting):
            remedy = "Remove it." if given.get(setting) else f"Override the suite with the option `{setting}: null`."
            raise ProctorError(f"{setting} cannot apply under Harnest: {reason}. {remedy}")
    if suite.baseline == "latest":
        raise ProctorError("baseline cannot be latest under Harnest. Name a baseline file or a run folder.")
    search_in(str(project))
    return suite, cases


def _find(project: Path, name: str) -> str:
    if "://" in name:
        return name
    file, mark, sheet = name.rpartition("#") if ".xlsx#" in name else (name, "", "")
    for folder in (project / "datasets", project, project / "evals"):
        candidates = (folder / Path(file + suffix).expanduser() for suffix in ("", *SUFFIXES, _EVALSET, ".test.json"))
        found = [path for path in candidates if path.is_file()]
        if len(found) > 1:
            raise ProctorError(f"The suite {name!r} may be {' or '.join(path.name for path in found)}. Name one.")
        if found:
            return f"{found[0]}{mark}{sheet}"
    files = sorted([*project.glob("datasets/*"), *project.glob(f"evals/*{_EVALSET}")])
    if names := [path.name for path in files if path.suffix.lower() in SUFFIXES]:
        raise unknown("suite", name, names)
    raise ProctorError(f"There is no suite {name!r}. Put {name}.yaml or another dataset in {project / 'datasets'}.")


def _fit_to_harnest(suite: Suite, cases: list[TestCase]) -> list[str]:
    """Change what has to differ from a run at the command line, and return a note on each change."""
    notes = []
    if not cases:
        suite.baseline, suite.max_cost_growth, suite.push = None, None, False
    if suite.concurrency > MOST_AT_ONCE:
        notes.append(f"Concurrency was lowered from {suite.concurrency} to {MOST_AT_ONCE}, the most that Harnest runs.")
        suite.concurrency = MOST_AT_ONCE
    source = Path(suite.source or "")
    if source.name.endswith(_EVALSET) and not _names_match_type(source.with_name("test_config.json")):
        cases[:] = [case.replace(scorers=tuple(map(_in_order, case.scorers))) for case in cases]
        notes.append("Extra tool calls were allowed, as in Harnest. Set match_type in test_config.json to change that.")
    return notes


def _names_match_type(config: Path) -> bool:
    return config.is_file() and bool(re.search(rb'(?i)"match_?type"\s*:\s*[^\sn]', config.read_bytes()))


def _in_order(scorer: Any) -> Any:
    is_trajectory = isinstance(scorer, Mapping) and "trajectory" in scorer
    return {"trajectory": {**scorer["trajectory"], "extra_calls": True}} if is_trajectory else scorer
