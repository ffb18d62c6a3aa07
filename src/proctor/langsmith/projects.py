"""Finds, makes and removes a run's experiment, which the API calls a project."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from langsmith import Client
from langsmith.schemas import TracerSession
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError

from .._util.values import scrub
from ..model.case import TestCase
from ..model.report import RunInfo
from .connection import in_utc, status_of, with_retries
from .examples import open_dataset
from .linking import Linked, link_examples
from .masking import Data, Mask
from .metadata import dataset_metadata, run_metadata
from .state import State

LONGEST_QUERY = timedelta(days=399)
"""LangSmith refuses a query that spans more than 401 days, and the SDK's spans the whole experiment."""
_FORMAT = 2
"""The runs of an experiment without this number began before it did, so the SDK cannot load them."""


class Projects:
    """Making one opens the dataset."""

    def __init__(self, client: Client, run: RunInfo, cases: Sequence[TestCase], state: State, extend: bool) -> None:
        self._client = client
        self._run = run
        self._cases = cases
        self._state = state
        self._extend = extend
        self._owner = {"proctor_run_id": run.id, "proctor_format": _FORMAT}
        self._dataset = with_retries(open_dataset, client, scrub(state.dataset), scrub(run.name), cases)

    @functools.cached_property
    def linked(self) -> Linked:
        """The cases' examples, which are written when they are first asked for."""
        return link_examples(
            self._client,
            self._dataset,
            self._cases,
            Mask(self._client),
            extend=self._extend,
            run_started_at=self._run.started_at,
        )

    def candidates(self, score_keys: Sequence[str] = ()) -> Iterator[tuple[TracerSession, bool]]:
        """Each project that is this run's, and whether it was made just now. The last one always is."""
        for project, is_new in self._projects(score_keys):
            is_ours = self._owner.items() <= project.metadata.items()
            is_readable = project.end_time or datetime.now(UTC) - in_utc(project.start_time) < LONGEST_QUERY
            if is_new or (is_ours and is_readable and project.reference_dataset_id == self._dataset.id):
                yield project, is_new

    def _projects(self, score_keys: Sequence[str]) -> Iterator[tuple[TracerSession, bool]]:
        client, state = self._client, self._state
        if state.experiment_id:  # It may have been renamed.
            with suppress(LangSmithNotFoundError):
                yield with_retries(client.read_project, project_id=state.experiment_id), False
        metadata = self._metadata()
        for name in self._names():
            try:
                project = with_retries(
                    client.create_project,
                    name,
                    description="An evaluation run by Proctor.",
                    reference_dataset_id=self._dataset.id,
                    metadata=metadata,
                    num_examples=len(self._cases),
                    num_repetitions=self._run.repeats,
                    evaluator_keys=[] if self._run.settings.get("collect") else [*score_keys, "passed"],
                )
                yield project, True
            except LangSmithConflictError:
                with suppress(LangSmithNotFoundError):
                    yield with_retries(client.read_project, project_name=name), False

    def _metadata(self) -> Data:
        mask = Mask(self._client)
        about_dataset = dataset_metadata(self.linked.links.values(), mask)
        return mask.metadata(run_metadata(self._run)) | about_dataset | self._owner

    def _names(self) -> Iterator[str]:
        chosen = self._state.experiment
        stem = f"{chosen or self._run.name}-{self._run.id[-8:]}"
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        return map(scrub, itertools.chain(filter(None, [chosen, stem]), numbered))


def url_of(project: TracerSession) -> str:
    workspace = (project.url or "").partition("/projects/p/")[0]
    return str(scrub(f"{workspace}/datasets/{project.reference_dataset_id}/compare?selectedSessions={project.id}"))


def delete_project(client: Client, project: TracerSession) -> None:
    """If the key may. This follows another failure, which is the one to report."""
    with suppress(LangSmithError):
        client.delete_project(project_id=str(project.id))


def check_may_create(client: Client) -> None:
    """LangSmith checks the permission before the request. This one is not valid, so it never makes anything."""
    try:
        client.create_project("proctor-permission-check", reference_dataset_id="none")
    except LangSmithError as error:
        if status_of(error) == 403:
            raise
