"""Puts recordings between LangChain and its models."""

import contextlib
from collections.abc import Iterator

from . import replay_hook


@contextlib.contextmanager
def installed(recording: object) -> Iterator[None]:
    replay_hook.install()
    yield
