"""`proctor view`"""

from pathlib import Path

import click

from . import options as shared
from .environment import load_environment
from .terminal import say


@click.command(epilog=shared.examples("view", "view downloaded/runs --port 8000 --no-open"))
@click.argument("folder", type=Path, required=False)
@shared.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 7357, or another if that is busy.")
@shared.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
def view(folder: Path | None, port: int | None, no_open: bool) -> None:
    """Browse runs, compare them, and follow one that is going.

    FOLDER holds runs, or is one. Default: .proctor/runs. Only this machine can connect.
    """
    from ..viewer.runs_folder import RunsFolder
    from ..viewer.server import listen, open_browser, serve

    load_environment(None)  # So that a secret which is typed into a label is masked.
    runs = RunsFolder(folder)
    runs.check_has_runs()
    with listen(port) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        print(url, flush=True)
        say(f"Showing the runs in {runs.path}. Press Ctrl-C to stop.")
        if not no_open:
            open_browser(url)
        serve(runs, listener)
