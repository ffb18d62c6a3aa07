"""Records and replays the model calls that users' code makes while it loads, such as those that embed its documents."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .._util.errors import ProctorError
from ..store.recording import Recording
from ..tracing.langchain import replay_hook
from ..tracing.pricing.prices import Prices
from ..tracing.recorder import Recorder, current
from ..tracing.replay.playback import Playback
from ..tracing.unseen import strays
from ..tracing.unseen.outside import Outside
from .spec import RunSpec


def open_recording(spec: RunSpec, home: str) -> Recording | None:
    path = spec.record or spec.replay
    if not path:
        return None
    replay_hook.install()
    return Recording(str(Path(home, path)), offline=bool(spec.replay))


@contextlib.contextmanager
def recorded_loading(spec: RunSpec, home: str, prices: Prices, outside: Outside) -> Iterator[None]:
    """These calls belong to no case, and every process makes them again."""
    recording = open_recording(spec, home)
    if recording is None:
        with strays.importing(outside):
            yield
        return
    recorder = Recorder(prices, None, Playback(recording, "", 0, "loading", spec.replay_ignore))
    recorder.outside = outside
    token = current.set(recorder)
    try:
        yield
    finally:
        current.reset(token)
        recorder.close()
        recording.close()
        if recorder.stopped:
            raise ProctorError(f"While the agent was loading: {recorder.stopped.reason}") from None
