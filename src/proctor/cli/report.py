"""`proctor report` and `proctor baseline`"""

from pathlib import Path

import click

from ..store.group import find_group
from . import options as shared
from .options import option
from .terminal import say, show_ranking, show_report


@click.command(epilog=shared.examples("report latest --format html -o report.html"))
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
        stored = load_ranking(run) if find_group(run) else load_run(run)
        stored.save(output, format)
        say(f"Wrote {output}")
    elif find_group(run):
        show_ranking(load_ranking(run), format or "text")
    else:
        show_report(load_run(run), format or "text")


@click.command(epilog=shared.examples("baseline latest -o baseline.json"))
@shared.run
@option("--output", "-o", type=Path, metavar="FILE", help="Default: baseline.json.")
def baseline(run: str, output: Path | None) -> None:
    """Save a run as one small file for --baseline."""
    from ..runs.report import load_run

    output = output or Path("baseline.json")
    load_run(run).save_baseline(output)
    say(f"Wrote {output}")
