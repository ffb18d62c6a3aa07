"""The commands and their options."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .._version import __version__
from ..model.errors import ProctorError
from .terminal import prints_to_stderr, say, style, write_document

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RunName = Annotated[str, Argument(metavar="RUN", help="A run folder, or latest.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, alone on standard output.")]
AgentName = Annotated[str | None, Option("--agent", metavar="REF", help="module:attr, file.py:attr, or a URL.")]
Scorers = Annotated[
    list[str] | None, Option("--scorer", metavar="NAME", help="A built-in scorer, or module:attr. May be repeated.")
]
Fields = Annotated[
    list[str] | None, Option("--field", metavar="FIELD=COLUMN", help="The column that holds a field. May be repeated.")
]
Concurrency = Annotated[int | None, Option("--concurrency", "-j", metavar="N", help="Cases in flight. Default: 1.")]
Processes = Annotated[int | None, Option(metavar="N", help="Child processes; 0 stays in this one. Default: 1.")]
JudgeModel = Annotated[str | None, Option(metavar="MODEL", help="For the judge scorer, such as openai:gpt-4o-mini.")]
MinPassRate = Annotated[float | None, Option(metavar="R", help="From 0 to 1. Default: every case must pass.")]
MaxTotalCost = Annotated[float | None, Option(metavar="USD", help="Start no case once the run has spent this much.")]
Record = Annotated[str | None, Option(metavar="PATH", help="Store model calls, and reuse those that are unchanged.")]
Replay = Annotated[str | None, Option(metavar="PATH", help="Answer model calls from a recording; call no provider.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The run folder. Default: a new one in .proctor/runs.")]


def _example(*commands: str) -> dict[str, Any]:
    return {"epilog": "\b\nExample:\n" + "\n".join(f"  proctor {command}" for command in commands)}


def _given(**options: Any) -> dict[str, Any]:
    """The options that were set, as settings."""
    pairs = [pair.partition("=") for pair in options.pop("fields", None) or ()]
    if not all(field and column for field, _, column in pairs):
        raise ProctorError("Write --field as FIELD=COLUMN, such as --field input=question.")
    options["fields"] = {field: column for field, _, column in pairs} or None
    return {name: value for name, value in options.items() if value is not None and value is not False and value != []}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"proctor {__version__}")
        raise typer.Exit


@app.callback(**_example("init", "run suite.yaml"))
def proctor(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Evaluate an agent: does it work, what does it cost, did this change break it?

    Exit codes: 0 passed, 1 failed the gate, 2 bad input or set-up, 3 inconclusive, 130 interrupted.
    """


@app.command(**_example("run suite.yaml -j 8", "run cases.csv --agent app.py:graph"))
def run(
    file: Annotated[str, Argument(metavar="FILE", help="A suite, a dataset, or langsmith://NAME.")],
    agent: AgentName = None,
    scorers: Scorers = None,
    fields: Fields = None,
    concurrency: Concurrency = None,
    processes: Processes = None,
    dask: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or local.")] = None,
    timeout: Annotated[float | None, Option(metavar="S", help="Seconds per case; 0 for none. Default: 30.")] = None,
    repeats: Annotated[int | None, Option(metavar="K", help="Attempts per case. Default: 1.")] = None,
    match: Annotated[str | None, Option("-k", metavar="TEXT", help="Only cases with this in their id.")] = None,
    categories: Annotated[list[str] | None, Option("--category", metavar="NAME", help="Only this category.")] = None,
    min_pass_rate: MinPassRate = None,
    baseline: Annotated[str | None, Option(metavar="RUN", help="Gate on regressions from this run or file.")] = None,
    max_cost_growth: Annotated[float | None, Option(metavar="R", help="0.2 allows 20% over the baseline.")] = None,
    max_total_cost: MaxTotalCost = None,
    fail_fast: Annotated[bool, Option("--fail-fast", help="Start no case after one has failed.")] = False,
    judge_model: JudgeModel = None,
    simulated_user: Annotated[str | None, Option(metavar="MODEL", help="Plays the user of cases with a goal.")] = None,
    record: Record = None,
    replay: Replay = None,
    push: Annotated[bool, Option("--push", help="Publish the run to LangSmith.")] = False,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent against cases, store the results, and report."""
    options = _given(**{name: value for name, value in locals().items() if name not in ("file", "out", "as_json")})
    from ..store.folder import new_folder
    from ..suite import load_suite
    from .running import carry_out

    suite, cases = load_suite(file, options | ({"timeout": None} if timeout == 0 else {}))
    if not cases:
        raise ProctorError(f"{file} holds no cases. Each needs at least an input.")
    suite.processes = 1 if suite.processes is None else suite.processes
    prepared, info = suite.new_run(cases), suite.info()
    carry_out(prepared, lambda: prepared.start(info, out or new_folder(info.name)), as_json=as_json, push=suite.push)


@app.command(**_example("resume latest --retry-errors"))
def resume(
    run: RunName = "latest",
    retry_errors: Annotated[bool, Option("--retry-errors", help="Also run errors and timeouts again.")] = False,
    agent: AgentName = None,
    concurrency: Concurrency = None,
    processes: Processes = None,
    max_total_cost: MaxTotalCost = None,
    as_json: AsJson = False,
) -> None:
    """Run what a stored run is missing, with the settings that it began with."""
    from ..store.folder import RunFolder
    from ..stored_runs import prepare_resume
    from .running import carry_out

    folder = RunFolder.open(run)
    if Path(folder.info.directory).is_dir() and not Path.cwd().samefile(folder.info.directory):
        folder.path = folder.path.absolute()
        os.chdir(folder.info.directory)
    options = _given(agent=agent, concurrency=concurrency, processes=processes, max_total_cost=max_total_cost)
    suite, prepared = prepare_resume(folder, {"processes": folder.info.settings.get("processes", 1), **options})
    carry_out(prepared, lambda: prepared.resume(folder, retry_errors=retry_errors), as_json=as_json, push=suite.push)


@app.command(**_example("report latest --format html -o report.html"))
def report(
    run: RunName = "latest",
    format: Annotated[str | None, Option(metavar="NAME", help="text, json, html, junit or markdown.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Show a stored run. Without --format, the output file's suffix decides, and else it is text."""
    from ..render import FORMATS
    from ..report import load_run
    from .running import show_report

    by_suffix = {Path(file).suffix: name for name, file in FORMATS.items()}
    format = format or by_suffix.get(output.suffix if output else "", "text")
    if output is None:
        return show_report(load_run(run), format)
    load_run(run).save(output, format)
    return say(f"Wrote {output}")


@app.command(**_example("compare baseline.json latest"))
def compare(
    base: Annotated[str, Argument(metavar="BASE", help="A run folder or a baseline file.")],
    new: Annotated[str, Argument(metavar="NEW", help="A run folder, or latest.")] = "latest",
    as_json: AsJson = False,
) -> None:
    """Tell whether a run is worse than another, or only unlucky. Exits with 1 if regressed, 3 if inconclusive."""
    from ..render.json import comparison_json
    from ..render.text import comparison_text
    from ..report import compare

    comparison = compare(base, new)
    if as_json:
        write_document([comparison_json(comparison)])
    else:
        print(comparison_text(comparison, **style()))
    raise typer.Exit({"regressed": 1, "inconclusive": 3}.get(comparison.verdict, 0))


@app.command(**_example("baseline latest -o baseline.json"))
def baseline(
    run: RunName = "latest",
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write it.")] = Path(
        "baseline.json"
    ),
) -> None:
    """Save a run as one small file to commit, and to pass as --baseline."""
    from ..report import load_run

    load_run(run).save_baseline(output)
    say(f"Wrote {output}")


@app.command(**_example("rescore latest --scorer fuzzy", "rescore latest --cases fixed.csv"))
def rescore(
    run: RunName = "latest",
    scorers: Scorers = None,
    cases: Annotated[
        str | None, Option(metavar="FILE", help="Corrected cases; a suite also gives scorers and prices.")
    ] = None,
    fields: Fields = None,
    pricing: Annotated[str | None, Option(metavar="JSON", help='Such as {"input": 0.001, "output": 0.004}.')] = None,
    judge_model: JudgeModel = None,
    concurrency: Concurrency = None,
    processes: Processes = None,
    min_pass_rate: MinPassRate = None,
    record: Record = None,
    replay: Replay = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Score a stored run's answers again, without calling the agent, and store that as a new run."""
    options = _given(**{key: value for key, value in locals().items() if key not in ("run", "cases", "out", "as_json")})
    from ..store.folder import new_folder
    from ..stored_runs import prepare_rescore, read_corrections
    from .running import carry_out

    if pricing:
        options["pricing"] = _read_json("--pricing", pricing)
    written, corrected = read_corrections(cases, options) if cases else ({}, None)
    prepared, info = prepare_rescore(run, {"processes": 1, **written, **options}, corrected)
    carry_out(prepared, lambda: prepared.start(info, out or new_folder(info.name)), as_json=as_json)


def _read_json(option: str, text: str) -> Any:
    import json

    try:
        return json.loads(text)
    except ValueError as error:
        raise ProctorError(f"{option} must be JSON, in quotes: {error}.") from None


@app.command(**_example("calibrate labelled.csv --scorer fuzzy"))
def calibrate(
    file: Annotated[str, Argument(metavar="FILE", help="A dataset with the columns actual and label (pass or fail).")],
    scorer: Annotated[str, Option(metavar="NAME", help="A built-in scorer, or module:attr.")],
    fields: Fields = None,
    judge_model: JudgeModel = None,
    concurrency: Concurrency = None,
    record: Record = None,
    replay: Replay = None,
    as_json: AsJson = False,
) -> None:
    """Measure how far a scorer agrees with your own labels."""
    options = _given(fields=fields, judge_model=judge_model, concurrency=concurrency, record=record, replay=replay)
    from ..calibrating import calibrate
    from ..model.values import to_json
    from ..render.calibration import calibration_text

    with prints_to_stderr():
        result = calibrate(file, scorer, processes=1, **options)
    if as_json:
        write_document([to_json(result).decode(), "\n"])
    else:
        print(calibration_text(result, **style()))


@app.command(**_example("push latest --dataset support"))
def push(
    run: RunName = "latest",
    dataset: Annotated[str | None, Option(metavar="NAME", help="Default: the suite's name.")] = None,
    experiment: Annotated[str | None, Option(metavar="NAME", help="Default: made from the run.")] = None,
) -> None:
    """Publish a stored run to LangSmith as an experiment, check that it arrived, and print its URL."""
    from ..report import load_run

    print(load_run(run).push(dataset=dataset, experiment=experiment))


@app.command(**_example("init evals"))
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Default: the working directory.")] = Path(),
) -> None:
    """Write a small suite, dataset and agent to start from."""
    from .starter import write_starter

    print(write_starter(folder))


@app.command(**_example("schema > suite.schema.json"))
def schema() -> None:
    """Print the JSON Schema of suite files, for completion in editors."""
    import json

    from ..suite import suite_schema

    print(json.dumps(suite_schema(), indent=2))
