"""The commands. An option that is also a setting has the setting's name, and is passed on only if it was given."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import click
from click import argument

from .._util.errors import ProctorError
from .._util.version import __version__
from ..config.nearby import find_suite
from ..engine.executors.process.launch import spare_child
from ..store.group import find_group, read_group
from ..store.latest import starting_run
from . import options as shared
from .cases import cases as cases_command
from .environment import load_environment, load_environment_of, load_environment_of_group
from .importing import import_ as import_command
from .options import given, option
from .runs import runs as runs_command
from .show import show as show_command
from .terminal import prints_to_stderr, say, show_report, style, write_document
from .view import view as view_command


@click.group(epilog=shared.examples("init", "run suite.yaml"), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="proctor %(version)s")
def app() -> None:
    """Evaluate an agent: does it work, what does it cost, did this change break it?

    Exit codes: 0 passed, 1 failed the gate, 2 bad input or set-up, 3 inconclusive, 130 interrupted.
    """


def command(*examples: str) -> Callable[[Callable[..., None]], click.Command]:
    return app.command(epilog=shared.examples(*examples))


for each in (cases_command, import_command, runs_command, show_command, view_command):
    app.add_command(each)


@command("run suite.yaml -j 8", "run cases.csv --agent app.py:graph", "run cases.csv --agent langgraph.json")
@argument("file", required=False)
@option("--agent", "agents", multiple=True, metavar="[NAME=]REF", help=f"{shared.AGENT_HELP} Several are compared.")
@option("--race", is_flag=True, help="Drop each variant once it is shown to be worse.")
@option("--fixture", metavar="REF", help="A function that sets up a fresh world for each attempt.")
@option("--mock-tools", type=shared.read_json, metavar="JSON", help='Such as {"pay": {"returns": "sent"}}.')
@option("--replay-tool", "replay_tools", multiple=True, metavar="NAME", help="Record and replay its results too.")
@shared.configurable
@option("--answer-path", metavar="PATH", help="Where the answer is in the agent's output, such as report.title.")
@shared.scorers
@shared.report_only
@shared.fields
@shared.encoding
@shared.concurrency
@shared.processes
@option("--dask", metavar="ADDRESS", help="A Dask scheduler, or local.")
@option("--timeout", type=float, metavar="S", help="Seconds per case; 0 for none.")
@shared.repeats
@option("-k", "match", multiple=True, metavar="TEXT", help="Only cases with this in their id. May be repeated.")
@option("--category", "categories", multiple=True, metavar="NAME", help="Only this category. May be repeated.")
@option("--failed", is_flag=True, help="Only cases that did not pass last time, or are new or edited.")
@shared.min_pass_rate
@shared.metrics
@shared.min_metrics
@option("--baseline", metavar="RUN", help="Gate on regressions from this run or baseline file.")
@option("--max-cost-growth", type=float, metavar="R", help="0.2 allows a cost 20% over the baseline's.")
@shared.max_total_cost
@option("--fail-fast", is_flag=True, help="Start no case after one has failed.")
@option("--collect", is_flag=True, help="Store the answers, and score nothing.")
@shared.judge_model
@option("--simulated-user", metavar="MODEL", help="Plays the user in cases that have a goal.")
@shared.record
@shared.replay
@shared.replay_ignore
@option("--harmless", multiple=True, metavar="NAME", help="A program or service that calls no model. May be repeated.")
@option("--push", is_flag=True, help="Publish the run to LangSmith.")
@shared.dataset
@shared.experiment
@shared.extend_dataset
@shared.env_file
@shared.out
@shared.as_json
def run(
    file: str | None,
    agents: tuple[str, ...],
    failed: bool,
    env_file: Path | None,
    out: Path | None,
    as_json: bool,
    **options: object,
) -> None:
    """Run an agent against cases, store the results, and report.

    FILE is a suite, a dataset, or langsmith://NAME. Default: the one suite in this folder, or in those just below.
    """
    settings = given(options) | shared.read_agents(agents)
    if settings.get("timeout") == 0:
        settings["timeout"] = None
    with starting_run(), contextlib.ExitStack() as stack:
        if file is None:
            file = find_suite()
            say(f"Running {file}")
        load_environment(env_file, Path(file).parent)
        stack.enter_context(spare_child())
        from ..config.loading import load_suite
        from ..config.suite import Suite
        from ..runs.lifecycle import Run
        from ..store.folder import new_folder
        from .running import execute

        overrides = Suite.parse(settings, "Options")
        suite, cases = load_suite(file, overrides)
        if not cases:
            raise ProctorError(f"{file} holds no cases. Each needs at least an input.")
        if suite.variants or suite.race:
            from .variants import run_group

            run_group(suite, overrides, cases, out, failed=failed, as_json=as_json)
        if failed:
            from .failed import run_failed

            run_failed(suite, overrides, cases, out, as_json=as_json)
        execute(Run(suite.supervised(), cases, out=out or new_folder(suite.run_name)), as_json=as_json)


@command("resume latest --retry-errors")
@shared.run
@option("--retry-errors", is_flag=True, help="Also try errors, timeouts and failed scorers again.")
@shared.agent
@shared.configurable
@shared.concurrency
@shared.processes
@shared.max_total_cost
@option("--allow-changes", is_flag=True, help="Go on although the agent, scorers or settings have changed.")
@shared.env_file
@shared.as_json
def resume(
    run: str, retry_errors: bool, allow_changes: bool, env_file: Path | None, as_json: bool, **options: object
) -> None:
    """Run what a stored run is missing.

    RUN is a run folder, or latest. It keeps the settings that it began with.
    """
    from ..config.suite import Suite
    from ..runs.resume import ResumedRun
    from ..store.folder import RunFolder
    from .running import execute

    if group := find_group(run):
        from .variants import resume_group

        resume_group(group, given(options), env_file, retry_errors, allow_changes, as_json=as_json)
    folder = RunFolder.open(run)
    load_environment_of(folder.info, env_file)
    started_in = Path(folder.info.directory)
    here = None
    if started_in.is_dir() and not started_in.samefile("."):
        here = Path.cwd()
        folder.path = folder.path.absolute()
        os.chdir(started_in)
    overrides = Suite.parse(given(options), "Options", here)
    execute(
        ResumedRun.from_folder(folder, overrides, retry_errors=retry_errors, allow_changes=allow_changes),
        as_json=as_json,
    )


@command("report latest --format html -o report.html")
@shared.run
@option("--format", metavar="NAME", help="text, json, html, junit, markdown or csv. Default: by the file's suffix.")
@option("--output", "-o", type=Path, metavar="FILE", help="Default: standard output.")
def report(run: str, format: str | None, output: Path | None) -> None:
    """Show a stored run, in any format."""
    from ..render import format_of
    from ..runs.ranking import load_ranking
    from ..runs.report import load_run

    if output is not None:
        format = format or format_of(output)
        (load_ranking(run) if find_group(run) else load_run(run)).save(output, format)
        say(f"Wrote {output}")
    elif find_group(run):
        from .variants import show_ranking

        show_ranking(load_ranking(run), format or "text")
    else:
        show_report(load_run(run), format or "text")


@command("compare baseline.json latest", "compare runs/mini runs/big runs/local -o ranking.html")
@argument("base")
@argument("others", nargs=-1, metavar="[NEW]...")
@option("--output", "-o", type=Path, metavar="FILE", help="Rank the runs, into an .html, .md, .json or .txt file.")
@shared.as_json
def compare(base: str, others: tuple[str, ...], output: Path | None, as_json: bool) -> None:
    """Tell a worse run from an unlucky one, or rank several.

    BASE and NEW are run folders, baseline files, or latest. Exits with 1 if regressed, and 3 if inconclusive.
    Three runs or more, or a group of variants, are ranked.
    """
    from ..render.json import comparison_json
    from ..render.text import comparison_text
    from ..runs.report import compare

    if len(others) > 1 or output or (not others and find_group(base)):
        from .variants import rank_runs

        rank_runs([base, *others], output, as_json=as_json)
    comparison = compare(base, others[0] if others else "latest")
    if as_json:
        write_document([comparison_json(comparison)])
    else:
        print(comparison_text(comparison, **style()))
    raise SystemExit({"regressed": 1, "inconclusive": 3}.get(comparison.verdict, 0))


@command("baseline latest -o baseline.json")
@shared.run
@option("--output", "-o", type=Path, metavar="FILE", help="Default: baseline.json.")
def baseline(run: str, output: Path | None) -> None:
    """Save a run as one small file for --baseline."""
    from ..runs.report import load_run

    output = output or Path("baseline.json")
    load_run(run).save_baseline(output)
    say(f"Wrote {output}")


@command("rescore latest --scorer fuzzy", "rescore latest --cases fixed.csv")
@shared.run
@shared.scorers
@shared.report_only
@option("--cases", metavar="FILE", help="Corrected cases. A suite file also gives its scorers and prices.")
@shared.fields
@shared.encoding
@option("--pricing", type=shared.read_json, metavar="JSON", help='Such as {"input": 0.001, "output": 0.004}.')
@shared.judge_model
@shared.concurrency
@shared.processes
@shared.min_pass_rate
@shared.metrics
@shared.min_metrics
@option("--baseline", metavar="RUN", help="A run or a baseline file, in place of the baseline that RUN had.")
@option("--no-baseline", is_flag=True, help="Drop the baseline that RUN had.")
@shared.record
@shared.replay
@shared.replay_ignore
@shared.env_file
@shared.out
@shared.as_json
def rescore(
    run: str,
    cases: str | None,
    no_baseline: bool,
    env_file: Path | None,
    out: Path | None,
    as_json: bool,
    **options: object,
) -> None:
    """Score stored answers again, as a new run.

    The agent is not called. What is not given stays as it was in RUN.
    """
    from ..store.folder import RunFolder

    group = find_group(run)
    if group:
        load_environment_of_group(group, env_file)
    else:
        load_environment_of(RunFolder.open(run).info, env_file)
    with spare_child():
        from ..config.suite import Suite
        from ..runs.report import load_run
        from ..runs.rescore import prepare_rescore, read_corrections
        from ..store.folder import new_folder
        from .running import execute

        settings = given(options)
        if no_baseline and settings.setdefault("baseline", None):
            raise ProctorError("--baseline and --no-baseline contradict each other. Keep one.")
        overrides = Suite.parse(settings, "Options").supervised()
        corrected = None
        if cases:
            overrides, corrected = read_corrections(cases, overrides)
        elif overrides.fields:
            raise ProctorError("--field names a column of the file given with --cases, and there is none.")
        if group:
            from ..runs.group import Group
            from .variants import execute_group

            execute_group(Group.rescored(group, overrides, corrected, out), as_json=as_json)
        stored = load_run(run)
        execute(prepare_rescore(stored, overrides, corrected, out or new_folder(stored.run.name)), as_json=as_json)


@command("calibrate latest", "calibrate latest --scorer judge", "calibrate labelled.csv --scorer fuzzy")
@argument("source", metavar="RUN|FILE")
@option("--scorer", metavar="NAME", help="A built-in scorer, or module:attr. Default: the run's stored scores.")
@option("--score", metavar="NAME", help="Of the run's stored scores, only this one.")
@shared.fields
@shared.encoding
@shared.judge_model
@shared.concurrency
@shared.repeats
@shared.record
@shared.replay
@shared.replay_ignore
@shared.env_file
@shared.as_json
def calibrate(
    source: str, scorer: str | None, score: str | None, env_file: Path | None, as_json: bool, **options: object
) -> None:
    """Measure how far a scorer agrees with your labels.

    RUN is a run that was labelled in `proctor view`. FILE is a dataset with two more columns: actual (the answer)
    and label (pass or fail).
    """
    from .._util.values import to_json
    from ..render.calibration import calibration_text
    from ..runs.calibrate import calibrate, names_run
    from ..store.folder import RunFolder

    if names_run(source):
        load_environment_of(RunFolder.open(source).info, env_file)
    else:
        load_environment(env_file, Path(source).parent)
    with prints_to_stderr():
        result = calibrate(source, scorer, score=score, processes=1, **given(options))
    if as_json:
        write_document([to_json(result).decode(), "\n"])
    else:
        print(calibration_text(result, **style()))


@command("push latest --dataset support")
@shared.run
@shared.dataset
@shared.experiment
@shared.extend_dataset
@shared.env_file
def push(run: str, dataset: str | None, experiment: str | None, extend_dataset: bool, env_file: Path | None) -> None:
    """Publish a stored run to LangSmith.

    It reads the experiment back to check that everything arrived, and prints its URL.
    """
    from ..runs.report import load_run

    runs: dict[str, str | Path] = {"": run}
    if group := find_group(run):
        runs = {f"-{name}": group / folder for name, folder in read_group(group).variants.items()}
    for suffix, each in runs.items():
        stored = load_run(each)
        load_environment_of(stored.run, env_file)
        settings = stored.run.settings
        url = stored.push(
            dataset=dataset or settings.get("dataset"),
            experiment=(experiment and f"{experiment}{suffix}") or settings.get("experiment"),
            extend_dataset=extend_dataset or "extend_dataset" in settings,
        )
        print(url)


@command("init evals")
@argument("folder", type=Path, default=".")
def init(folder: Path) -> None:
    """Write a suite, a dataset and an agent to start from."""
    from .starter import write_starter

    print(write_starter(folder))


@command("schema > suite.schema.json")
def schema() -> None:
    """Print the JSON Schema of suite files, for editors."""
    from ..config.schema import schema_text

    write_document([schema_text()])
