"""Makes sure that each crash or stall of a process costs the run one attempt.

Its suspects, the jobs that were in flight, are run again to find the cause. One that strikes at random does not
recur, and every suspect would pass. Then it is counted against one of them, as it would have been at -j 1.
"""

from collections.abc import Iterable

from ..model.result import Cause, Status
from .jobs import Job, Outcome
from .verdict import unanswered

Finished = tuple[Job, Outcome]


class Incident:
    def __init__(self, status: Status, description: str, jobs: Iterable[Job] = ()) -> None:
        self.status = status
        self.cause: Cause = "crash" if status == "error" else "other"
        self.description = description
        self.pending = {job.slot for job in jobs}
        self.is_counted = False
        self.held: Finished | None = None
        """The suspect that it will be counted against, unless the cause is found."""

    def release(self) -> list[Finished]:
        if self.held is None:
            return []
        job, outcome = self.held
        self.held = None
        if not self.is_counted:
            reason = f"{self.description} while several cases ran. None did that alone, so it counts against this one."
            outcome.result = unanswered(outcome.result, self.status, reason, self.cause)
            outcome.result.scores = {}
            outcome.result.correctness_score = 0.0
        return [(job, outcome)]


class Incidents:
    def __init__(self) -> None:
        self.open: list[Incident] = []

    def settle(self, job: Job, outcome: Outcome) -> list[Finished]:
        """Take a job's final outcome, and return those that can now be stored."""
        involved = [incident for incident in self.open if job.slot in incident.pending]
        finished: Finished | None = job, outcome
        ready = []
        for incident in involved:
            incident.pending.remove(job.slot)
            incident.is_counted = incident.is_counted or outcome.counts_as_incident
            # A case that would have passed is preferred. Against one that fails anyway, it would not show.
            if finished and not incident.is_counted and not (incident.held and incident.held[1].result.passed):
                incident.held, finished = finished, incident.held
            if incident.is_counted or not incident.pending:
                ready += incident.release()
                self.open.remove(incident)
        return [*ready, finished] if finished else ready

    def close(self) -> list[Finished]:
        """The run ends early, and the causes will not be found."""
        ready = [finished for incident in self.open for finished in incident.release()]
        self.open.clear()
        return ready
