"""What a run folder remembers of its push."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from .._util.values import to_json
from ..store.atomic import write_atomically

_FILE = "langsmith.json"


class Destination(NamedTuple):
    """What the user asked for."""

    dataset: str | None = None
    experiment: str | None = None
    extend_dataset: bool = False


class State(msgspec.Struct, omit_defaults=True):
    """It only saves asking again: what has arrived is always read from LangSmith."""

    dataset: str | None = None
    experiment: str | None = None
    """The names that the user chose, which hold for the next push."""
    experiment_id: str | None = None
    url: str | None = None
    """Set only while the last push stands verified."""
    gave_up_at: float | None = None
    """When the last push stopped sending, if it was left unfinished and was not killed."""


def load_state(folder: str | Path | None, destination: Destination, url: str | None = None) -> State:
    """A new name starts afresh. `url` is that of a run without a folder."""
    state = State(url=url)
    if folder:
        with suppress(OSError, msgspec.DecodeError):
            state = msgspec.json.decode(Path(folder, _FILE).read_bytes(), type=State)
    if destination.dataset in (None, state.dataset) and destination.experiment in (None, state.experiment):
        return state
    return State(destination.dataset or state.dataset, destination.experiment or state.experiment)


def save_state(folder: str | Path | None, state: State) -> None:
    if folder:
        write_atomically(Path(folder, _FILE), [to_json(state)])
