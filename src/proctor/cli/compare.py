"""`proctor compare`"""

import sys
from pathlib import Path
from typing import NoReturn

import click

from ..store.group import find_group
from . import options as shared
from .options import option
from .terminal import (
    FAILED,
    INCONCLUSIVE,
    say,
    show_ranking,
    style,
    write_document,
)

_EXIT_CODES = {"regressed": FAILED, "inconclusive": INCONCLUSIVE}


@click.command(
    epilog=shared.examples("compare baseline.json latest", "compare runs/mini runs/big runs/local -o ranking.html")
)
@click.argument("base")
@click.argument("others", nargs=-1, metavar="[NEW]...")
@option("--output", "-o", type=Path, metavar="FILE", help="Rank the runs, into an .html, .md, .json or .txt file.")
@shared.as_json
def compare(base: str, others: tuple[str, ...], output: Path | None, as_json: bool) -> None:
    """Tell a worse run from an unlucky one, or rank several.

    BASE and NEW are run folders, baseline files, or latest. Exits with 1 if regressed or if BASE does not excuse a
    failure, and with 3 if otherwise inconclusive. Three runs or more, or a group of variants, are ranked.
    """
    from ..analysis.gate import unexcused_failures
    from ..render.figures import one_line
    from ..render.json import comparison_json
    from ..render.text import comparison_text
    from ..runs.report import compare

    if len(others) > 1 or output or (not others and find_group(base)):
        _rank([base, *others], output, as_json=as_json)
    comparison = compare(base, others[0] if others else "latest")
    if as_json:
        write_document([comparison_json(comparison)])
    else:
        print(comparison_text(comparison, **style()))
        for failure in unexcused_failures(comparison):
            print(f"  {one_line(failure)}")
    sys.exit(FAILED if comparison.unexcused else _EXIT_CODES.get(comparison.verdict, 0))


def _rank(runs: list[str], output: Path | None, *, as_json: bool) -> NoReturn:
    from ..render import format_of
    from ..runs.ranking import load_ranking

    ranking = load_ranking(*runs)
    if output:
        ranking.save(output, format_of(output))
        say(f"Wrote {output}")
    show_ranking(ranking, "json" if as_json else "text")
    sys.exit(ranking.exit_code)
