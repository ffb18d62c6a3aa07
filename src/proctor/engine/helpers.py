"""Traces and times the code that runs beside the agent: a scorer, or the simulated user."""

import math
from contextvars import Context

from ..model.result import Cause, Spend
from ..tracing.recorder import Owner, Recorder, Stop, current
from ..tracing.unseen.signs import Signs
from .jobs import Job
from .loaded import LoadedRun
from .workers import Worker


def context_for(recorder: Recorder, worker: Worker) -> Context:
    """Code that runs in it reports to `recorder`."""
    context = worker.context.copy()
    context.run(current.set, recorder)
    return context


class HelperCall:
    """It has a recorder of its own, so that its model calls are not the agent's. `role` names it in a recording."""

    def __init__(self, role: str, job: Job, run: LoadedRun, worker: Worker, owner: Owner | None = None) -> None:
        self._recorder = Recorder(run.prices, None, run.playback(job, role), owner)
        self._recorder.outside = run.outside
        if role.startswith(("scorer", "fixture")):
            run.reads.follow(self._recorder, "fixture" if role == "fixture" else "scorer")
        self._timeout = run.spec.helper_timeout or math.inf
        self.context = context_for(self._recorder, worker)

    @property
    def deadline(self) -> float:
        return self._recorder.latest_deadline(self._timeout)

    def charge_unseen_work_to(self, agent: Recorder) -> None:
        """From now on, what a program that it has started does unseen is the agent's work."""
        self._recorder.source(Signs).unseen = agent.source(Signs).unseen

    @property
    def cause(self) -> Cause:
        """Of its failure, if it has failed."""
        stopped = self._recorder.stopped
        return stopped.cause if stopped else "other"

    def check_stopped(self) -> None:
        """Raise Stop if it was halted, since LangChain's async calls turn that into an unrelated error."""
        if stopped := self._recorder.stopped:
            raise Stop(stopped.reason)

    def close(self) -> Spend:
        """What it spent."""
        return Spend.of(self._recorder.close().model_calls)

    def expire(self) -> str:
        """Let it make no further call, and return the limit that it missed, in words."""
        self._recorder.cancel("timeout", "Timed out.")
        return f"{self._timeout:g} s. Raise scorer_timeout if it needs longer."
