"""`proctor cases`"""

from pathlib import Path

import click

from .._util.errors import ProctorError
from . import options as shared
from .options import option
from .terminal import say

_MOST_IDS = 5


@click.command(epilog=shared.examples("cases latest -o cases.yaml --answers", "cases latest -o hard.csv --failed"))
@shared.run
@option("--output", "-o", type=Path, required=True, metavar="FILE", help="A .yaml, .jsonl or .csv file, new or not.")
@option("--answers", is_flag=True, help="Expect the answers that the agent gave.")
@option("--tools", is_flag=True, help="Expect the tool calls that it made.")
@option("--passed", is_flag=True, help="Only the cases that passed.")
@option("--failed", is_flag=True, help="Only the cases that failed or crashed.")
@option("--labelled", is_flag=True, help="Only the cases that have an answer labelled pass or fail.")
@shared.fields
@shared.encoding
def cases(
    run: str,
    output: Path,
    answers: bool,
    tools: bool,
    passed: bool,
    failed: bool,
    labelled: bool,
    fields: dict[str, str] | None,
    encoding: str | None,
) -> None:
    """Add the cases of a run to a dataset, without those that it has already.

    An answer that was corrected or labelled pass in `proctor view` becomes what its case expects.
    """
    from ..datasets.writing import DatasetFile
    from ..render.cases import capped
    from ..render.figures import count, one_line
    from ..runs.harvest import Harvest
    from ..runs.report import load_run

    if passed and failed:
        raise ProctorError("--passed and --failed contradict each other. For all cases, leave both out.")
    report = load_run(run)
    if passed and not report.has_verdict:
        raise ProctorError(f"{report.path} has no verdict, so no case has passed. Score it first: proctor rescore")
    dataset = DatasetFile(output, fields or {}, encoding)
    harvest = Harvest(report, output.parent, answers=answers, tools=tools)
    found = harvest.cases("passed" if passed else "failed" if failed else None, labelled=labelled)
    duplicates = dataset.add(found)

    say(f"Added {count(len(found) - len(duplicates), 'case')} to {output}, which has {len(dataset.cases):,}.")
    known = {case.case_id for case in duplicates}
    remarks = {remark: ids - known for remark, ids in harvest.remarks.items()}
    for remark, ids in {"Left out, since the file has their questions": known, **remarks}.items():
        if ids:
            say(f"{remark}: {', '.join(capped(sorted(map(one_line, ids)), _MOST_IDS))}")
    if any(attempt.case.case_id in known for attempt in harvest.labels.attempts):
        say("Labels change no case that the file has already. To get what they expect, name a new file.")
    if harvest.labels.stale:
        say(f"Not used: {count(harvest.labels.stale, 'label')} of answers that the run no longer holds.")
    if dataset.omitted:
        say(f"Not written, since the file has no such column: {', '.join(dataset.omitted)}")
