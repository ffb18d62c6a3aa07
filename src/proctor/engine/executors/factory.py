"""Picks the executor that a run's settings ask for. Each is imported only when it is used."""

import threading

from ..spec import RunSpec
from .base import Executor


def create_executor(spec: RunSpec, halt: threading.Event) -> Executor:
    """Setting `halt` makes it give up waiting for the agent to load."""
    if spec.dask:
        from .dask.cluster import DaskExecutor

        return DaskExecutor(spec, halt)
    if spec.processes:
        from .process.supervisor import ProcessExecutor

        return ProcessExecutor(spec, halt)
    from ..loaded import LoadedRun
    from .local import LocalExecutor

    return LocalExecutor(LoadedRun(spec), owns_run=True)
