"""`proctor push`"""

from pathlib import Path

import click

from ..store.group import find_group, read_group
from . import options as shared
from .environment import load_environment_of


@click.command(epilog=shared.examples("push latest --dataset support"))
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
