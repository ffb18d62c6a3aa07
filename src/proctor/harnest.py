"""Proctor as a Harnest evaluation runner: `entrypoint: proctor.harnest:run`."""

import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._util.errors import ProctorError, unknown
from ._util.imports import add_import_paths
from ._util.values import scrub
from .agents.http import HttpAgent
from .agents.http.clients import LentClient
from .cli.terminal import say
from .config.loading import load_suite
from .config.references import LATEST
from .config.suite import Suite
from .datasets import SUFFIXES
from .model.case import TestCase
from .model.result import CaseResult
from .render import FORMATS
from .runs.lifecycle import Interrupted, Observer, Run
from .runs.report import EvalReport

MAX_CONCURRENCY = 8
"""The app that Harnest builds for a runner queues any more, and the wait would count as the agent's time."""
RUN_FOLDER = "run"
URL_FILE = "experiment-url.txt"
ERROR_FILE = "error.txt"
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
    if not report.cases:
        status = "not_evaluated"
    else:
        status = "failed" if report.exit_code else "passed"
    artifacts = list(dict.fromkeys([FORMATS["json"], *FORMATS.values()]))
    if report.experiment_url:
        artifacts.append(URL_FILE)
    return EvalRunnerResult(status, tuple(artifacts))


class _WaitAfterTimeouts(Observer):
    """A case that timed out may still block the app's one event loop, and the next case would pay for that."""

    def __init__(self, client: LentClient) -> None:
        self._client = client

    def on_result(self, result: CaseResult) -> None:
        if result.status == "timeout":
            self._client.wait_for_ended_attempts(_SETTLE_SECONDS)


def _evaluate(client: object, project: Path, folder: Path, options: Mapping[str, object]) -> EvalReport:
    suite, cases, notes = _fit_to_harnest(*_load(project, options))
    lent = LentClient(client, project.name)
    evaluation = Run(suite.replace(agent=HttpAgent(lent)), cases, out=folder / RUN_FOLDER)
    with lent.borrowed(lambda: say("Proctor: waiting for a request that the agent will not let go of.")):
        try:
            report = evaluation.execute(observer=_WaitAfterTimeouts(lent))
        except Interrupted as interruption:
            _save(interruption.report, folder)
            raise
        report.notes += notes
        _save(report, folder)
        say(f"{report}\nReports are in {folder}")
    if evaluation.guards.is_set_up_fault:
        raise ProctorError(evaluation.guards.stopped)
    if url := evaluation.publish(report):
        (folder / URL_FILE).write_text(f"{url}\n", encoding="utf-8")
        _save(report, folder)
        say(f"Pushed to {url}")
    return report


def _save(report: EvalReport, folder: Path) -> None:
    for format, name in FORMATS.items():
        report.save(folder / name, format)


def _load(project: Path, options: Mapping[str, object]) -> tuple[Suite, list[TestCase]]:
    given = dict(options)
    name = given.pop("suite", None)
    if not (name and isinstance(name, str)):
        raise ProctorError(f"{_WHERE} need `suite`: the name of a file in datasets/, or a path.")
    if "agent" in given:
        raise ProctorError(f"{_WHERE}: agent cannot be set, because Harnest supplies the agent. Remove it.")
    suite, cases = load_suite(_find(project, name), Suite.parse(given, _WHERE, project))
    for setting, reason in _CANNOT_APPLY.items():
        if getattr(suite, setting):
            remedy = "Remove it." if given.get(setting) else f"Override the suite with the option `{setting}: null`."
            raise ProctorError(f"{setting} cannot apply under Harnest: {reason}. {remedy}")
    if suite.baseline == LATEST:
        raise ProctorError("baseline cannot be latest under Harnest. Name a baseline file or a run folder.")
    add_import_paths(str(project))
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


def _fit_to_harnest(suite: Suite, cases: list[TestCase]) -> tuple[Suite, list[TestCase], list[str]]:
    """With what has to differ from a run at the command line, and a note on each change."""
    notes = []
    if not cases:
        suite = suite.replace(baseline=None, max_cost_growth=None, push=False)
    if suite.concurrency > MAX_CONCURRENCY:
        notes.append(
            f"Concurrency was lowered from {suite.concurrency} to {MAX_CONCURRENCY}, the most that Harnest runs."
        )
        suite = suite.replace(concurrency=MAX_CONCURRENCY)
    source = Path(suite.source or "")
    if source.name.endswith(_EVALSET) and not _names_match_type(source.with_name("test_config.json")):
        cases = [case.replace(scorers=tuple(map(_in_order, case.scorers))) for case in cases]
        notes.append("Extra tool calls were allowed, as in Harnest. Set match_type in test_config.json to change that.")
    return suite, cases, notes


def _names_match_type(config: Path) -> bool:
    return config.is_file() and bool(re.search(rb'(?i)"match_?type"\s*:\s*[^\sn]', config.read_bytes()))


def _in_order(scorer: object) -> object:
    if isinstance(scorer, Mapping) and "trajectory" in scorer:
        return {"trajectory": {**scorer["trajectory"], "extra_calls": True}}
    return scorer
