"""The `proctor` command. Each command imports what it needs when it runs, so that the others start quickly."""

import gc
import os
import signal
import sys

from ..model.errors import ProctorError
from .terminal import prepare_streams, say

BAD_INPUT = 2


def main() -> None:
    from .commands import app

    prepare_streams()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="proctor")
    except ProctorError as error:
        say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        say(f"Error: {error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or the last flush would fail again, with a traceback.
        sys.exit(BAD_INPUT)
    finally:
        gc.freeze()  # There is no need to collect a hundred thousand cases on the way out.
