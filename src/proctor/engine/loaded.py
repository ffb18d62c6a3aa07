"""A run's agent, scorers and models, loaded in this process."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

from .._util import secrets
from .._util.chat_models import load_chat_model
from .._util.errors import ProctorError
from .._util.imports import add_import_paths
from ..agents import as_agent
from ..agents.protocol import Agent
from ..model.case import TestCase
from ..scorers.selection import ScorerSet
from ..store.recording import Recording
from ..tracing.langchain import hook
from ..tracing.pricing import Prices
from ..tracing.replay import Playback
from .jobs import Job
from .spec import RunSpec

_PROVIDER_KEYS = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GOOGLE", "MISTRAL", "GROQ", "DEEPSEEK", "XAI", "FIREWORKS")


class LoadedRun:
    def __init__(self, spec: RunSpec) -> None:
        hook.install()
        add_import_paths(*spec.import_paths)
        self.spec = spec
        self.prices = Prices(spec.pricing)
        self.agent: Agent | None = None
        self.user_model = None
        self._recording: Recording | None = None
        with _placeholder_keys(spec):
            if spec.agent is not None:
                self.agent = as_agent(spec.agent)
            if spec.simulated_user is not None:
                self.user_model = load_chat_model(spec.simulated_user, "simulated user")
            self.scorers = ScorerSet(spec.scorers, spec.pass_threshold, spec.judge_model, spec.folder)

    @property
    def agent_name(self) -> str:
        return self.agent.name if self.agent else ""

    def with_agent(self, agent: object) -> Self:
        """The same scorers and models, which may be slow to load, for another agent."""
        other = copy(self)
        other.agent = as_agent(agent)
        return other

    def checks_every_case(self) -> bool:
        return bool(self.agent and self.agent.checks_inputs()) or self.scorers.checks_expected_values()

    def check(self, cases: Iterable[TestCase]) -> None:
        """Raise ProctorError for the first case that cannot be run or scored."""
        if not self.checks_every_case():
            cases = filter(TestCase.has_options, cases)
        with _placeholder_keys(self.spec):
            for case in cases:
                try:
                    self.scorers.check(case)
                    if self.agent:
                        self._check_for_agent(self.agent, case)
                except ProctorError as error:
                    raise ProctorError(f"Case {case.case_id!r}: {error}") from None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """For as long as cases run."""
        secrets.refresh()
        path = self.spec.record or self.spec.replay
        if self.agent:
            if path and not self.agent.is_recordable:
                raise ProctorError(
                    "A served agent's model calls cannot be recorded or replayed. Leave that setting out."
                )
            self.agent.prepare()
        if "langchain_core" in sys.modules:
            self._warm_up()
        with contextlib.ExitStack() as stack:
            if path:
                from ..tracing.langchain import cache

                self._recording = Recording(path, offline=bool(self.spec.replay))
                stack.callback(self._recording.close)
                stack.enter_context(cache.installed(self._recording))
                stack.enter_context(_placeholder_keys(self.spec))
            yield

    def playback(self, job: Job, role: str) -> Playback | None:
        recording = self._recording
        if recording is None:
            return None
        repeat = job.repeat
        if job.confirmation and recording.offline and not recording.has_attempt(job.case.case_id, repeat):
            repeat %= self.spec.repeats  # No new reply can be had, so a recorded attempt is used again.
        return Playback(recording, job.case.case_id, repeat, role)

    def _check_for_agent(self, agent: Agent, case: TestCase) -> None:
        if case.state and not agent.takes_state:
            raise ProctorError(
                f"it has a `state`, which the agent {agent.name} cannot take. "
                "Give a function a `state` parameter, or remove the state."
            )
        if case.goal and not self.user_model:
            raise ProctorError("it has a goal, so it needs a chat model in the simulated_user setting.")
        if case.max_turns and not case.goal:
            raise ProctorError("max_turns limits a simulated user, and it has no goal. Add one, or remove max_turns.")
        agent.check(case)

    def _warm_up(self) -> None:
        """What tracing loads on first use would otherwise count as the first cases' latency."""
        from ..tracing.langchain import handler  # noqa: F401

        self.prices.load()


@contextlib.contextmanager
def _placeholder_keys(spec: RunSpec) -> Iterator[None]:
    """A replay calls no provider, but their clients refuse to be created without a key."""
    names = [f"{provider}_API_KEY" for provider in _PROVIDER_KEYS if spec.replay]
    missing = [name for name in names if not os.environ.get(name)]
    os.environ.update(dict.fromkeys(missing, "replay"))
    try:
        yield
    finally:
        for name in missing:
            if os.environ.get(name) == "replay":
                del os.environ[name]
