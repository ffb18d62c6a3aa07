"""A push from start to end: which dataset, which experiment, and what the run folder remembers of it."""

import itertools
import re
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
from langsmith import Client
from langsmith.schemas import Dataset, TracerSession
from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError, is_version_greater_or_equal

from .._util.errors import ProctorError
from .._util.values import scrub, to_json
from ..model.report import Report
from . import connection
from .connection import UploadErrors, connect, with_retries
from .examples import link_examples, open_dataset
from .experiment import Experiment
from .masking import Mask
from .metadata import dataset_metadata, experiment_metadata
from .readback import Gaps
from .upload import feedback_key

OLDEST_SERVER = "0.16.0"
_OWNER = "proctor_run_id"


class State(msgspec.Struct, omit_defaults=True):
    """`langsmith.json`. It only saves asking again: what has arrived is always read from LangSmith."""

    dataset: str | None = None
    experiment: str | None = None
    """The names that the user chose, which hold for the next push."""
    experiment_id: str | None = None
    url: str | None = None
    """Set only while the last push stands verified."""
    gave_up_at: float | None = None
    """When the last push stopped sending, if it failed and was not killed."""


def check_access(client: Client | None = None) -> None:
    """Raise ProctorError if a push could not work: no key, a wrong key, or no server."""
    with connect(client) as (client, _):
        list(client.list_datasets(limit=1))
        _check_version(client)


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
    """
    if not report.case_results:
        raise ProctorError("This run has no results, so there is nothing to push.")
    report.run.id = report.run.id or str(uuid.uuid4())
    state = _load(report)
    if dataset not in (None, state.dataset) or experiment not in (None, state.experiment):
        state = State(dataset or state.dataset, experiment or state.experiment)
    try:
        with connect(client, uploads=True) as (client, upload_errors):
            _publish(client, report, state, upload_errors)
    except ProctorError as error:
        raise ProctorError(f"The push did not complete: {error}") from error
    return str(state.url)


def _publish(client: Client, report: Report, state: State, upload_errors: UploadErrors) -> None:
    _check_version(client)
    mask = Mask(client)
    metadata = experiment_metadata(report, mask) | {_OWNER: report.run.id}
    with ThreadPoolExecutor(1) as background:
        background.submit(lambda: client.runs)  # the read-back's client is slow to set up
        dataset = with_retries(open_dataset, client, scrub(state.dataset), scrub(report.run.name), report.cases)
        target, gaps = _open_experiment(client, dataset, report, state, metadata, upload_errors)
    state.experiment_id = str(target.project.id)
    if gaps or not target.project.end_time:
        _save(report, state)
        links = link_examples(client, dataset, report.cases, mask)
        try:
            target.fill(gaps, links)
        except ProctorError:
            _save(report, state, gave_up_at=time.time())
            raise
        if not target.project.end_time:
            target.close(metadata | dataset_metadata(links.values(), mask))
    _save(report, state, url=target.url)


def _open_experiment(
    client: Client,
    dataset: Dataset,
    report: Report,
    state: State,
    metadata: dict[str, object],
    upload_errors: UploadErrors,
) -> tuple[Experiment, Gaps]:
    """This run's experiment, or a new one if that holds replaced attempts or is closed without some."""
    for project, is_new in _candidates(client, dataset, report, state, metadata):
        if project.reference_dataset_id != dataset.id or project.metadata.get(_OWNER) != report.run.id:
            continue
        target = Experiment(client, project, report, upload_errors)
        if is_new:
            return target, target.everything()
        # What a broken push sent may still be on its way, and sending it again could store a score twice.
        settled = project.end_time or state.url == target.url
        waited = abs(time.time() - state.gave_up_at) if state.gave_up_at else 0
        gaps = target.gaps(0 if settled else connection.WRITE_TIMEOUT - waited)
        if not gaps.foreign and not (project.end_time and gaps.runs + gaps.scores):
            return target, gaps
    raise AssertionError("the names never run out")


def _candidates(
    client: Client, dataset: Dataset, report: Report, state: State, metadata: dict[str, object]
) -> Iterator[tuple[TracerSession, bool]]:
    """Each project that could be this run's, and whether it was made just now."""
    if state.experiment_id:  # it may have been renamed
        with suppress(LangSmithNotFoundError):
            yield with_retries(client.read_project, project_id=state.experiment_id), False
    stem = f"{state.experiment or report.run.name}-{report.run.id[-8:]}"
    names = itertools.chain(filter(None, [state.experiment, stem]), (f"{stem}-{n}" for n in itertools.count(2)))
    for name in map(scrub, names):
        try:
            project = with_retries(
                client.create_project,
                name,
                description="An evaluation run by Proctor.",
                reference_dataset_id=dataset.id,
                metadata=metadata,
                num_examples=len(report.cases),
                num_repetitions=report.run.repeats,
                evaluator_keys=[*map(feedback_key, report.scores), "passed"],
            )
            yield project, True
        except LangSmithConflictError:
            with suppress(LangSmithNotFoundError):
                yield with_retries(client.read_project, project_name=name), False


def _check_version(client: Client) -> None:
    version = client.info.version
    if re.fullmatch(r"[\d.]+\d", version) and not is_version_greater_or_equal(version, OLDEST_SERVER):
        raise ProctorError(f"Reading a push back needs LangSmith {OLDEST_SERVER} or later, and this is {version}.")


def _load(report: Report) -> State:
    if report.path:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(Path(report.path, "langsmith.json").read_bytes(), type=State)
    return State(url=report.experiment_url)


def _save(report: Report, state: State, *, url: str | None = None, gave_up_at: float | None = None) -> None:
    report.experiment_url = state.url = url
    state.gave_up_at = gave_up_at
    if report.path:
        draft = Path(report.path, f"langsmith.{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(to_json(state))
            draft.replace(draft.with_name("langsmith.json"))
        except OSError as error:
            raise ProctorError(f"The run folder cannot be written ({error}).") from error
