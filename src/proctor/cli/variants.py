"""What the commands do with a group of variants."""

from pathlib import Path
from typing import NoReturn

from .._util.errors import ProctorError
from ..config.suite import Suite
from ..engine.executors.process.launch import discard_spare
from ..model.case import TestCase
from ..runs.group import Group, GroupInterrupted
from ..store.folder import new_folder
from .environment import load_environment_of_group, return_to_directory_of
from .running import finish, following_progress
from .terminal import INTERRUPTED, show_ranking


def run_group(
    suite: Suite, options: Suite, cases: list[TestCase], out: Path | None, *, failed: bool, as_json: bool
) -> NoReturn:
    if failed:
        raise ProctorError("--failed picks cases by one run's results, so it cannot apply to variants. Leave it out.")
    if options.agent and suite.variants and all(variant.agent for variant in suite.variants.values()):
        raise ProctorError("Each variant has its own agent, so one --agent cannot apply. Give several, or none.")
    execute_group(Group.new(suite.supervised(), cases, out or new_folder(suite.run_name)), as_json=as_json)


def resume_group(
    path: Path,
    options: dict[str, object],
    env_file: Path | None,
    retry_errors: bool,
    allow_changes: bool,
    *,
    as_json: bool,
) -> NoReturn:
    run = load_environment_of_group(path, env_file)
    absolute = path.absolute()
    if return_to_directory_of(run):
        path = absolute
    overrides = Suite.parse(options, "Options")
    group = Group.resumed(path, overrides, retry_errors=retry_errors, allow_changes=allow_changes)
    execute_group(group, as_json=as_json)


def execute_group(group: Group, *, as_json: bool) -> NoReturn:
    discard_spare()
    try:
        with following_progress() as observer:
            ranking = group.execute(observer)
        code = ranking.exit_code
    except GroupInterrupted as interruption:
        ranking, code = interruption.ranking, INTERRUPTED
    reports = {run: ranking.reports[name] for name, run in group.runs.items()}
    finish(ranking, show_ranking, reports, code, ranking.stopped, as_json=as_json)
