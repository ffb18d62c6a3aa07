"""The `proctor` command. Each command imports what it needs when it runs, so that the others start quickly."""

import os
import signal
import sys

from .._util.errors import ProctorError
from ..store.latest import mark_unstarted
from .terminal import BAD_INPUT, INTERRUPTED, prepare_streams, say


def main() -> None:
    import click

    from .commands import app

    prepare_streams()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="proctor", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        if sys.argv[1:2] == ["run"]:
            mark_unstarted()
        sys.exit(BAD_INPUT)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(INTERRUPTED)
    except (ProctorError, OSError) as error:
        say(f"Error: {error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # If it is standard output that failed, the last flush would too.
        sys.exit(BAD_INPUT)
