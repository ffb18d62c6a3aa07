"""`proctor show`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._util.errors import ProctorError
from . import options as shared
from .terminal import say, style

if TYPE_CHECKING:
    from ..model.case import TestCase
    from ..model.report import Report


@click.command(epilog=shared.examples("show latest refund"))
@click.argument("run")
@click.argument("case")
@shared.option("--full", is_flag=True, help="Add the prompts, and cut texts at 50,000 characters, not 1,000.")
def show(run: str, case: str, full: bool) -> None:
    """Print what happened in one case: the conversation, each step and each score.

    CASE is an id, or a part of one that no other has.
    """
    from ..render.transcript import transcript
    from ..runs.report import load_run
    from ..store.labels import LabelFile

    report = load_run(run)
    found = _find_case(report, case)
    results = [result for result in report.case_results if result.case_id == found.case_id]
    if not results:
        raise ProctorError(f"The run has not reached {found.case_id!r}. To go on: proctor resume {report.path}")
    results += [result for result in report.confirmations if result.case_id == found.case_id]
    try:
        labels = LabelFile(Path(str(report.path))).read()
    except ProctorError as error:  # The results are whole without them.
        say(f"The labels are not shown. {error}")
        labels = {}
    print(transcript(found, results, labels, is_full=full, **style()))


def _find_case(report: "Report", text: str) -> "TestCase":
    from difflib import get_close_matches

    from ..render.cases import capped

    by_id = {case.case_id: case for case in report.cases}
    matches = [text] if text in by_id else [case_id for case_id in by_id if text.casefold() in case_id.casefold()]
    if len(matches) == 1:
        return by_id[matches[0]]
    problem = "Several cases have" if matches else "No case has"
    choices = capped(list(map(repr, matches or get_close_matches(text, by_id) or by_id)), 10)
    raise ProctorError(f"{problem} {text!r} in the id. Name one, such as {', '.join(choices)}.")
