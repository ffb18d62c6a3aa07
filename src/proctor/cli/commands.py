"""The group of all commands. Each is in the module of its name, which imports little until the command runs."""

import click

from .._util.version import __version__
from . import calibrate, cases, compare, importing, init, push, report, rescore, resume, run, runs, show, view
from . import options as shared

_COMMANDS = [
    calibrate.calibrate,
    cases.cases,
    compare.compare,
    importing.import_,
    init.init,
    init.schema,
    push.push,
    report.baseline,
    report.report,
    rescore.rescore,
    resume.resume,
    run.run,
    runs.runs,
    show.show,
    view.view,
]


@click.group(
    commands=_COMMANDS,
    epilog=shared.examples("init", "run suite.yaml"),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="proctor %(version)s")
def app() -> None:
    """Evaluate an agent: does it work, what does it cost, did this change break it?

    Exit codes: 0 passed, 1 failed the gate, 2 bad input or set-up, 3 inconclusive, 130 interrupted.
    """
