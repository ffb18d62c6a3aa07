"""What the commands do with a group of variants."""

import contextlib
import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from .._util.errors import ProctorError
from ..config.suite import Suite
from ..engine.executors.process.launch import discard_spare
from ..model.case import TestCase
from ..render import format_of
from ..render.ranking import ranking_text, render_ranking
from ..runs.group import Group, GroupInterrupted
from ..runs.ranking import Ranking, load_ranking
from ..store.folder import new_folder
from .environment import load_environment_of_group
from .progress import ProgressObserver
from .running import publish
from .terminal import BAD_INPUT, INTERRUPTED, prints_to_stderr, say, style, write_document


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
    started_in = Path(load_environment_of_group(path, env_file).directory)
    if started_in.is_dir() and not started_in.samefile("."):
        path = path.absolute()
        os.chdir(started_in)
    overrides = Suite.parse(options, "Options")
    group = Group.resumed(path, overrides, retry_errors=retry_errors, allow_changes=allow_changes)
    execute_group(group, as_json=as_json)


def rank_runs(runs: list[str], output: Path | None, *, as_json: bool) -> NoReturn:
    ranking = load_ranking(*runs)
    if output:
        ranking.save(output, format_of(output))
        say(f"Wrote {output}")
    show_ranking(ranking, "json" if as_json else "text")
    sys.exit(ranking.exit_code)


def execute_group(group: Group, *, as_json: bool) -> NoReturn:
    discard_spare()
    try:
        with prints_to_stderr(), contextlib.closing(ProgressObserver()) as observer:
            ranking = group.execute(observer)
        code = ranking.exit_code
    except GroupInterrupted as interruption:
        ranking, code = interruption.ranking, INTERRUPTED
    folder = shlex.quote(ranking.path or "")
    if not as_json:
        show_ranking(ranking, "text")
    say(f"Stored in {folder}")
    if code == BAD_INPUT:
        say(f"Error: {ranking.stopped}\nMend that, then: proctor resume {folder} --retry-errors")
    elif code != INTERRUPTED:
        pushed = [publish(run, ranking.reports[name], folder) for name, run in group.runs.items()]
        code = code if all(pushed) else BAD_INPUT
    if as_json:
        show_ranking(ranking, "json")
    may_hang = code == INTERRUPTED or any(report.errors for report in ranking.reports.values())
    if may_hang and any(run.spec.is_in_process for run in group.runs.values()):
        os._exit(code)
    sys.exit(code)


def show_ranking(ranking: Ranking, format: str) -> None:
    if format == "text":
        print(ranking_text(ranking, **style()), flush=True)
    else:
        write_document(render_ranking(ranking, format))
