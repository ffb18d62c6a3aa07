"""`proctor run`"""

import contextlib
from pathlib import Path

import click

from .._util.errors import ProctorError
from ..config.nearby import find_suite
from ..engine.executors.process.launch import spare_child
from ..store.latest import mark_unstarted
from . import options as shared
from .environment import load_environment
from .options import given, option
from .terminal import (
    say,
)


@click.command(
    epilog=shared.examples(
        "run suite.yaml -j 8", "run cases.csv --agent app.py:graph", "run cases.csv --agent langgraph.json"
    )
)
@click.argument("file", required=False)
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
    mark_unstarted()
    with contextlib.ExitStack() as stack:
        if file is None:
            file = find_suite()
            say(f"Running {file}")
        load_environment(env_file, Path(file).parent)
        stack.enter_context(spare_child())  # It starts up while the slow imports below are made.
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
