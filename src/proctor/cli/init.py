"""`proctor init` and `proctor schema`"""

from pathlib import Path

import click

from . import options as shared
from .terminal import write_document


@click.command(epilog=shared.examples("init evals"))
@click.argument("folder", type=Path, default=".")
def init(folder: Path) -> None:
    """Write a suite, a dataset and an agent to start from."""
    from .starter import write_starter

    print(write_starter(folder))


@click.command(epilog=shared.examples("schema > suite.schema.json"))
def schema() -> None:
    """Print the JSON Schema of suite files, for editors."""
    from ..config.schema import schema_text

    write_document([schema_text()])
