"""`proctor import`"""

import shlex
from pathlib import Path
from typing import Any

import click

from ..store.latest import mark_latest, mark_unstarted
from . import options as shared
from .environment import load_environment
from .options import option
from .terminal import say


@click.command("import", epilog=shared.examples("import logs/", "import langsmith://support --since 2d --limit 500"))
@click.argument("source")
@option("--since", metavar="TIME", help="For LangSmith: a time, or an age such as 12h. Default: 7d.")
@option("--until", metavar="TIME", help="For LangSmith. Default: now.")
@option("--filter", metavar="TEXT", help="For LangSmith: what the root run must match, such as tags:production.")
@option("--limit", type=int, metavar="N", help="The newest N traces of a project, or the first N of files.")
@option("--pricing", type=shared.read_json, metavar="JSON", help='Such as {"input": 0.001, "output": 0.004}.')
@shared.env_file
@shared.out
def import_(source: str, env_file: Path | None, out: Path | None, **options: Any) -> None:
    """Turn logs or traces into a run, without calling an agent.

    SOURCE is a file or a folder of chat logs or OTLP JSON, or langsmith://PROJECT.
    """
    mark_unstarted()
    load_environment(env_file, Path())
    from ..runs.importing import Import

    importing = Import(source, **options)
    folder = importing.execute(out)
    mark_latest(folder)
    print(importing.summary())
    say(f"Stored in {shlex.quote(str(folder))}")
