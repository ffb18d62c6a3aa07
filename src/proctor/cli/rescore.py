"""`proctor rescore`"""

from pathlib import Path

import click

from .._util.errors import ProctorError
from ..engine.executors.process.launch import spare_child
from ..store.group import find_group
from . import options as shared
from .environment import load_environment_of, load_environment_of_group
from .options import given, option


@click.command(epilog=shared.examples("rescore latest --scorer fuzzy", "rescore latest --cases fixed.csv"))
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
        if no_baseline:
            if settings.get("baseline"):
                raise ProctorError("--baseline and --no-baseline contradict each other. Keep one.")
            settings["baseline"] = None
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
