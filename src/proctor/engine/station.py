"""What runs on a Dask worker: a supervisor and a schedule of its own for each batch."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ..model.errors import ProctorError
from .guards import Guards
from .jobs import Job, Outcome, Recipe
from .schedule import Schedule
from .supervisor import Supervisor

_IDLE_SECONDS = 30.0


class Work(Struct):
    run_id: str
    recipe: Recipe
    items: list[Any]


class _Station:
    """One run's child processes on one worker. They stay between batches, until the run ends or goes quiet."""

    def __init__(self, recipe: Recipe) -> None:
        self.guards = Guards()
        self.supervisor = Supervisor(recipe, self.guards.halt)
        self.in_use = threading.Lock()
        self.timer: threading.Timer | None = None

    def rest(self) -> None:
        with self.in_use:
            self.supervisor.close()


_stations: dict[tuple[str, str], _Station] = {}


@contextlib.contextmanager
def _station(work: Work) -> Iterator[_Station]:
    from distributed import get_worker

    station = _stations.setdefault((work.run_id, get_worker().address), _Station(work.recipe))
    if station.timer:
        station.timer.cancel()
    try:
        with station.in_use:
            yield station
    finally:
        station.timer = threading.Timer(_IDLE_SECONDS, station.rest)
        station.timer.daemon = True
        station.timer.start()


def prepare(work: Work) -> str | ProctorError:
    try:
        with _station(work) as station:
            return station.supervisor.prepare(work.items)
    except ProctorError as error:  # Returned, since Dask would log it with a traceback.
        return error


def run_batch(work: Work) -> dict[int, Outcome] | ProctorError:
    outcomes: dict[int, Outcome] = {}

    def keep(job: Job, outcome: Outcome) -> None:
        outcomes[job.slot] = outcome

    try:
        with _station(work) as station:
            jobs = work.items
            station.supervisor.run(Schedule(iter(jobs), len(jobs), work.recipe.settings, keep, station.guards))
    except ProctorError as error:
        return error
    return outcomes


def dismiss(run_id: str, dask_worker: Any) -> None:
    if station := _stations.pop((run_id, dask_worker.address), None):
        if station.in_use.locked():
            station.guards.abort("The run has ended.")
        station.rest()
