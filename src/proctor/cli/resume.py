"""`proctor resume`"""

from pathlib import Path

import click

from ..store.group import find_group
from . import options as shared
from .environment import load_environment_of, return_to_directory_of
from .options import given, option


@click.command(epilog=shared.examples("resume latest --retry-errors"))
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
    absolute = folder.path.absolute()
    if typed_in := return_to_directory_of(folder.info):
        folder.path = absolute
    overrides = Suite.parse(given(options), "Options", typed_in)
    resumed = ResumedRun.from_folder(folder, overrides, retry_errors=retry_errors, allow_changes=allow_changes)
    execute(resumed, as_json=as_json)
