"""The commands. An option that is also a setting has the setting's name, and is passed on only if it was given."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click import argument, option

from .._version import __version__
from ..model.errors import ProctorError
from . import options as shared
from .options import given
from .terminal import prints_to_stderr, say, style, write_document


def _examples(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  proctor {command}" for command in commands)


@click.group(epilog=_examples("init", "run suite.yaml"), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="proctor %(version)s")
def app() -> None:
    """Evaluate an agent: does it work, what does it cost, did this change break it?

    Exit codes: 0 passed, 1 failed the gate, 2 bad input or set-up, 3 inconclusive, 130 interrupted.
    """


def command(*examples: str) -> Callable[[Callable[..., None]], click.Command]:
    return app.command(epilog=_examples(*examples))


@command("run suite.yaml -j 8", "run cases.csv --agent app.py:graph")
@argument("file")
@shared.agent
@shared.scorers
@shared.fields
@shared.concurrency
@shared.processes
@option("--dask", metavar="ADDRESS", help="A Dask scheduler, or local.")
@option("--timeout", type=float, metavar="S", help="Seconds per case; 0 for none. Default: 30.")
@option("--repeats", type=int, metavar="K", help="Attempts per case. Default: 1.")
@option("-k", "match", metavar="TEXT", help="Only cases with this in their id.")
@option("--category", "categories", multiple=True, metavar="NAME", help="Only this category. May be repeated.")
@shared.min_pass_rate
@option("--baseline", metavar="RUN", help="Gate on regressions from this run or baseline file.")
@option("--max-cost-growth", type=float, metavar="R", help="0.2 allows a cost 20% over the baseline's.")
@shared.max_total_cost
@option("--fail-fast", is_flag=True, help="Start no case after one has failed.")
@shared.judge_model
@option("--simulated-user", metavar="MODEL", help="Plays the user in cases that have a goal.")
@shared.record
@shared.replay
@option("--push", is_flag=True, help="Publish the run to LangSmith.")
@shared.dataset
@shared.experiment
@shared.out
@shared.as_json
def run(file: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Run an agent against cases, store the results, and report.

    FILE is a suite, a dataset, or langsmith://NAME.
    """
    from ..store.folder import new_folder
    from ..suite import load_suite
    from .running import carry_out

    suite, cases = load_suite(file, given(options) | ({"timeout": None} if options["timeout"] == 0 else {}))
    if not cases:
        raise ProctorError(f"{file} holds no cases. Each needs at least an input.")
    suite.processes = 1 if suite.processes is None else suite.processes
    prepared, info = suite.new_run(cases), suite.info()
    folder = out or new_folder(info.name)
    carry_out(prepared, lambda: prepared.start(info, folder), as_json=as_json, push=suite.push_options)


@command("resume latest --retry-errors")
@shared.run
@option("--retry-errors", is_flag=True, help="Also try errors, timeouts and failed scorers again.")
@shared.agent
@shared.concurrency
@shared.processes
@shared.max_total_cost
@shared.as_json
def resume(run: str, retry_errors: bool, as_json: bool, **options: Any) -> None:
    """Run what a stored run is missing.

    RUN is a run folder, or latest. It keeps the settings that it began with.
    """
    from ..store.folder import RunFolder
    from ..stored_runs import prepare_resume
    from .running import carry_out

    folder = RunFolder.open(run)
    if Path(folder.info.directory).is_dir() and not Path.cwd().samefile(folder.info.directory):
        folder.path = folder.path.absolute()
        os.chdir(folder.info.directory)
    suite, prepared = prepare_resume(folder, {"processes": folder.info.settings.get("processes", 1), **given(options)})
    push = suite.push_options
    carry_out(prepared, lambda: prepared.resume(folder, retry_errors=retry_errors), as_json=as_json, push=push)


@command("report latest --format html -o report.html")
@shared.run
@option("--format", metavar="NAME", help="text, json, html, junit or markdown. Default: by the file's suffix, or text.")
@option("--output", "-o", type=Path, metavar="FILE", help="Default: standard output.")
def report(run: str, format: str | None, output: Path | None) -> None:
    """Show a stored run, in any format."""
    from ..render import FORMATS
    from ..report import load_run
    from .running import show_report

    by_suffix = {Path(file).suffix: name for name, file in FORMATS.items()}
    format = format or by_suffix.get(output.suffix if output else "", "text")
    if output is None:
        show_report(load_run(run), format)
    else:
        load_run(run).save(output, format)
        say(f"Wrote {output}")


@command("compare baseline.json latest")
@argument("base")
@argument("new", default="latest")
@shared.as_json
def compare(base: str, new: str, as_json: bool) -> None:
    """Tell a worse run from an unlucky one.

    BASE and NEW are run folders, baseline files, or latest. Exits with 1 if regressed, and 3 if inconclusive.
    """
    from ..render.json import comparison_json
    from ..render.text import comparison_text
    from ..report import compare

    comparison = compare(base, new)
    if as_json:
        write_document([comparison_json(comparison)])
    else:
        print(comparison_text(comparison, **style()))
    raise SystemExit({"regressed": 1, "inconclusive": 3}.get(comparison.verdict, 0))


@command("baseline latest -o baseline.json")
@shared.run
@option("--output", "-o", type=Path, default="baseline.json", metavar="FILE", help="Default: baseline.json.")
def baseline(run: str, output: Path) -> None:
    """Save a run as one small file for --baseline."""
    from ..report import load_run

    load_run(run).save_baseline(output)
    say(f"Wrote {output}")


@command("rescore latest --scorer fuzzy", "rescore latest --cases fixed.csv")
@shared.run
@shared.scorers
@option("--cases", metavar="FILE", help="Corrected cases. A suite file also gives its scorers and prices.")
@shared.fields
@option("--pricing", callback=shared.read_json, metavar="JSON", help='Such as {"input": 0.001, "output": 0.004}.')
@shared.judge_model
@shared.concurrency
@shared.processes
@shared.min_pass_rate
@shared.record
@shared.replay
@shared.out
@shared.as_json
def rescore(run: str, cases: str | None, out: Path | None, as_json: bool, **options: Any) -> None:
    """Score stored answers again, as a new run.

    The agent is not called. What is not given stays as it was in RUN.
    """
    from ..store.folder import new_folder
    from ..stored_runs import prepare_rescore, read_corrections
    from .running import carry_out

    written, corrected = read_corrections(cases, options["fields"]) if cases else ({}, None)
    prepared, info = prepare_rescore(run, {"processes": 1, **written, **given(options)}, corrected)
    carry_out(prepared, lambda: prepared.start(info, out or new_folder(info.name)), as_json=as_json)


@command("calibrate labelled.csv --scorer fuzzy")
@argument("file")
@option("--scorer", required=True, metavar="NAME", help="A built-in scorer, or module:attr.")
@shared.fields
@shared.judge_model
@shared.concurrency
@shared.record
@shared.replay
@shared.as_json
def calibrate(file: str, scorer: str, as_json: bool, **options: Any) -> None:
    """Measure how far a scorer agrees with your labels.

    FILE is a dataset with two more columns: actual (the answer) and label (pass or fail).
    """
    from ..calibrating import calibrate
    from ..model.values import to_json
    from ..render.calibration import calibration_text

    with prints_to_stderr():
        result = calibrate(file, scorer, processes=1, **given(options))
    if as_json:
        write_document([to_json(result).decode(), "\n"])
    else:
        print(calibration_text(result, **style()))


@command("push latest --dataset support")
@shared.run
@shared.dataset
@shared.experiment
def push(run: str, **names: str | None) -> None:
    """Publish a stored run to LangSmith.

    It reads the experiment back to check that everything arrived, and prints its URL.
    """
    from ..report import load_run

    stored = load_run(run)
    print(stored.push(**{what: name or stored.run.settings.get(what) for what, name in names.items()}))


@command("init evals")
@argument("folder", type=Path, default=".")
def init(folder: Path) -> None:
    """Write a suite, a dataset and an agent to start from."""
    from .starter import write_starter

    print(write_starter(folder))


@command("schema > suite.schema.json")
def schema() -> None:
    """Print the JSON Schema of suite files, for editors."""
    import json

    from ..suite import suite_schema

    print(json.dumps(suite_schema(), indent=2))
