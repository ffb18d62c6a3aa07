"""`proctor run --failed`"""

import sys
from pathlib import Path
from typing import NoReturn

from ..config.suite import Suite
from ..model.case import TestCase
from ..runs.failed import cases_not_passed
from ..runs.lifecycle import Run
from ..store.folder import new_folder
from ..store.latest import unmark_unstarted
from .running import execute
from .terminal import say, write_document


def run_failed(suite: Suite, overrides: Suite, cases: list[TestCase], out: Path | None, *, as_json: bool) -> NoReturn:
    """The suite's gate is for all of its cases, so here each case must pass."""
    overrides.check_no_gate("--failed runs only a part of the suite")
    taken = cases_not_passed(suite, cases)
    if not taken:
        unmark_unstarted()
        say("Nothing was run, since each case passed when it last ran. For a verdict, run without --failed.")
        if as_json:
            write_document(['{"total_cases": 0, "case_results": [], "path": null}\n'])
        sys.exit(0)
    run = Run(suite.without_gate().supervised(), taken, out=out or new_folder(suite.run_name))
    run.left_out = len(cases) - len(taken)
    execute(run, as_json=as_json)
