"""Proctor as a Harnest evaluation runner: `entrypoint: proctor.harnest:run`."""

import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._util.errors import ProctorError, unknown
from ._util.imports import add_import_paths
from ._util.values import scrub
from .agents.http import HttpAgent
from .agents.http.borrowed import BorrowedClient
from .cli.terminal import say
from .config.loading import load_suite
from .config.references import LATEST
from .config.suite import Suite
from .datasets import SUFFIXES
from .datasets.adk import trajectory_options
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
_MATCH_TYPES = {"business": "IN_ORDER", "strict": "EXACT"}
"""The values of Harnest's --eval-trajectory, of which a runner is not told, and what each means to ADK."""
_CANNOT_APPLY = {
    "processes": "the agent runs in Harnest's own process",
    "dask": "the agent runs in Harnest's own process",
    "record": "a served agent's model calls cannot be recorded",
    "replay": "a served agent's model calls cannot be replayed",
    "replay_tools": "a served agent's tools cannot be replayed",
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
    if not report.cases or not (report.has_verdict or report.exit_code):
        status = "not_evaluated"
    else:
        status = "failed" if report.exit_code else "passed"
    artifacts = list(dict.fromkeys([FORMATS["json"], *FORMATS.values()]))
    if report.experiment_url:
        artifacts.append(URL_FILE)
    return EvalRunnerResult(status, tuple(artifacts))


class _WaitAfterTimeouts(Observer):
    """A case that timed out may still block the app's one event loop, and the next case would pay for that."""

    def __init__(self, client: BorrowedClient) -> None:
        self._client = client

    def on_result(self, result: CaseResult) -> None:
        if result.status == "timeout":
            self._client.wait_for_ended_attempts(_SETTLE_SECONDS)


def _evaluate(client: object, project: Path, folder: Path, options: Mapping[str, object]) -> EvalReport:
    suite, cases = _load(project, options)
    cases, trajectory_notes = _apply_trajectory(suite, cases, options.get("trajectory"))
    suite, notes = _fit_to_harnest(suite, cases)
    borrowed = BorrowedClient(client, project.name)
    evaluation = Run(suite.replace(agent=HttpAgent(borrowed)), cases, out=folder / RUN_FOLDER)
    with borrowed.managing_requests(lambda: say("Proctor: waiting for a request that the agent will not let go of.")):
        try:
            report = evaluation.execute(observer=_WaitAfterTimeouts(borrowed))
        except Interrupted as interruption:
            _save(interruption.report, folder)
            raise
        report.notes += notes + trajectory_notes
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
    given = {key: value for key, value in options.items() if key not in ("suite", "trajectory")}
    name = options.get("suite")
    if not (name and isinstance(name, str)):
        raise ProctorError(f"{_WHERE} need `suite`: the name of a file in datasets/, or a path.")
    if "agent" in given:
        raise ProctorError(f"{_WHERE}: agent cannot be set, because Harnest supplies the agent. Remove it.")
    suite, cases = load_suite(_find(project, name), Suite.parse(given, _WHERE, project))
    suite.check_is_one_run()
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


def _fit_to_harnest(suite: Suite, cases: list[TestCase]) -> tuple[Suite, list[str]]:
    """With what has to differ from a run at the command line, and a note on each change."""
    notes = []
    if not cases:
        suite = suite.replace(baseline=None, max_cost_growth=None, push=False)
    if suite.concurrency > MAX_CONCURRENCY:
        notes.append(
            f"Concurrency was lowered from {suite.concurrency} to {MAX_CONCURRENCY}, the most that Harnest runs."
        )
        suite = suite.replace(concurrency=MAX_CONCURRENCY)
    return suite, notes


def _apply_trajectory(suite: Suite, cases: list[TestCase], policy: object) -> tuple[list[TestCase], list[str]]:
    """Of an eval set's trajectory criterion Harnest keeps only the threshold, and matches by its own policy."""
    if not (suite.source or "").endswith(_EVALSET):
        if policy is not None:
            raise ProctorError(f"{_WHERE}: trajectory applies only to a suite of {_EVALSET} cases. Remove it.")
        return cases, []
    name = "business" if policy is None else str(policy)
    if name not in _MATCH_TYPES:
        raise unknown("trajectory", policy, _MATCH_TYPES)
    match_type = _MATCH_TYPES[name]
    fitted = [_with_match_type(case, match_type) for case in cases]
    if fitted == cases:
        return cases, []
    note = (
        f"Tool calls were matched {match_type} and with their arguments, as by Harnest's {name} policy, "
        "whatever match_type and ignore_args say. The runner's option `trajectory` chooses business or strict."
    )
    return fitted, [note]


def _with_match_type(case: TestCase, match_type: str) -> TestCase:
    scorers = list(case.scorers)
    for index, scorer in enumerate(scorers):
        if isinstance(scorer, Mapping) and "trajectory" in scorer:
            scorers[index] = {"trajectory": trajectory_options(match_type)}
    return case.replace(scorers=tuple(scorers))
