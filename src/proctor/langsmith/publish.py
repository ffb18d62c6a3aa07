"""A push of a run that has ended: find its experiment, fill that, and close it."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from langsmith import Client

from .._util.errors import ProctorError
from ..model.report import Report
from . import connection
from .connection import UploadErrors, check_version, connect, in_parallel
from .experiment import Experiment
from .linking import Linked
from .masking import Mask
from .metadata import dataset_metadata, experiment_metadata
from .projects import Projects, check_may_create, delete_project, url_of
from .readback import Gaps, is_empty
from .sender import Sender
from .state import Destination, State, load_state, save_state
from .upload import feedback_key

logger = logging.getLogger("proctor")


def check_access(client: Client | None = None) -> None:
    """Raise ProctorError if a push could not work: no key, a wrong key, one that may not push, or no server."""
    with connect(client) as (client, _):
        in_parallel(lambda check: check(client), [_check_key, check_version, check_may_create])


def _check_key(client: Client) -> None:
    list(client.list_datasets(limit=1))


def push(
    report: Report,
    *,
    dataset: str | None = None,
    experiment: str | None = None,
    extend_dataset: bool = False,
    client: Client | None = None,
) -> str:
    """Publish the report as an experiment, and return its URL once every run and score has been read back.

    Raises ProctorError, saying what is missing, if they have not. Pushing again sends only that.
    `extend_dataset` allows adding examples to a dataset that Proctor did not make.
    """
    if not report.case_results:
        raise ProctorError("This run has no results, so there is nothing to push.")
    report.run.id = report.run.id or str(uuid.uuid4())
    state = load_state(report.path, Destination(dataset, experiment), report.experiment_url)
    with as_incomplete_push(), connect(client, uploads=True) as (client, upload_errors):
        check_version(client)
        projects = Projects(client, report.run, report.cases, state, extend_dataset)
        target, gaps = _open_experiment(client, projects, report, state, upload_errors)
        state.experiment_id = str(target.project.id)
        if gaps or not target.project.end_time:
            _add_notes(projects.linked.notes, report)
            complete(client, target, gaps, projects.linked, report, state)
        url = url_of(target.project)
        remember(report, state, url=url)
        return url


@contextmanager
def as_incomplete_push() -> Iterator[None]:
    try:
        yield
    except ProctorError as error:
        raise ProctorError(f"The push did not complete: {error}") from error


def complete(client: Client, target: Experiment, gaps: Gaps, linked: Linked, report: Report, state: State) -> None:
    """Send what is missing, prove that it arrived, and close the experiment. If nothing did, remove it."""
    try:
        remember(report, state)
        mask = Mask(client)
        metadata = experiment_metadata(report, mask) | dataset_metadata(linked.links.values(), mask)
        target.fill(gaps, Sender(client, target.project, report.run, report.cases, linked.links))
    except BaseException:
        if is_empty(client, target.project):
            delete_project(client, target.project)
        remember(report, state, gave_up_at=time.time())
        raise
    if not target.project.end_time:
        target.close(metadata)


def remember(report: Report, state: State, *, url: str | None = None, gave_up_at: float | None = None) -> None:
    """Note in the report and its folder how far the push has come. `url` is given only once it is verified."""
    report.experiment_url = state.url = url
    state.gave_up_at = gave_up_at
    save_state(report.path, state)


def _open_experiment(
    client: Client, projects: Projects, report: Report, state: State, upload_errors: UploadErrors
) -> tuple[Experiment, Gaps]:
    """This run's experiment, or a new one if that cannot be brought into line with the report."""
    for project, is_new in projects.candidates([feedback_key(name) for name in report.scores]):
        target = Experiment(client, project, report, upload_errors)
        if is_new:
            return target, target.everything()
        # What a broken push sent may still be on its way, and sending it again could store a score twice.
        settled = project.end_time or state.url == url_of(project)
        waited = abs(time.time() - state.gave_up_at) if state.gave_up_at else 0
        gaps = target.gaps(0 if settled else connection.WRITE_TIMEOUT - waited)
        if target.can_fill(gaps):
            return target, gaps
    raise AssertionError("the names never run out")


def _add_notes(notes: list[str], report: Report) -> None:
    for note in notes:
        if note not in report.notes:
            report.notes.append(note)
            logger.warning(note)
