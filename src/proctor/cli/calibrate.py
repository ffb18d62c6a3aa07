"""`proctor calibrate`"""

from pathlib import Path

import click

from . import options as shared
from .environment import load_environment, load_environment_of
from .options import given, option
from .terminal import prints_to_stderr, show_json, style


@click.command(
    epilog=shared.examples(
        "calibrate latest", "calibrate latest --scorer judge", "calibrate labelled.csv --scorer fuzzy"
    )
)
@click.argument("source", metavar="RUN|FILE")
@option("--scorer", metavar="NAME", help="A built-in scorer, or module:attr. Default: the run's stored scores.")
@option("--score", metavar="NAME", help="Of the run's stored scores, only this one.")
@shared.fields
@shared.encoding
@shared.judge_model
@shared.concurrency
@shared.repeats
@shared.record
@shared.replay
@shared.replay_ignore
@shared.env_file
@shared.as_json
def calibrate(
    source: str, scorer: str | None, score: str | None, env_file: Path | None, as_json: bool, **options: object
) -> None:
    """Measure how far a scorer agrees with your labels.

    RUN is a run that was labelled in `proctor view`. FILE is a dataset with two more columns: actual (the answer)
    and label (pass or fail).
    """
    from ..render.calibration import calibration_text
    from ..runs.calibrate import calibrate, names_run
    from ..store.folder import RunFolder

    if names_run(source):
        load_environment_of(RunFolder.open(source).info, env_file)
    else:
        load_environment(env_file, Path(source).parent)
    with prints_to_stderr():
        result = calibrate(source, scorer, score=score, processes=1, **given(options))
    if as_json:
        show_json(result)
    else:
        print(calibration_text(result, **style()))
