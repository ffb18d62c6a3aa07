"""A run's agent, scorers and models, loaded in this process."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain
from typing import TYPE_CHECKING, Self

from .._util import secrets
from .._util.chat_models import load_chat_model
from .._util.errors import ProctorError, unknown
from .._util.garbage import older_objects_frozen
from .._util.imports import add_import_paths
from ..agents import as_agent
from ..agents.factories import GraphFactory
from ..agents.protocol import Agent
from ..model.case import TestCase
from ..model.report import Conditions, Fingerprint
from ..model.result import Reader
from ..model.states import unclear
from ..scorers.registry import build, stored_form_of_variable
from ..scorers.selection import ScorerSet
from ..store.recording import Recording
from ..tracing import sources
from ..tracing.ambient import langsmith_disabled
from ..tracing.pricing.prices import Prices
from ..tracing.programs.earlier import find_earlier_programs
from ..tracing.remote import cleanup
from ..tracing.replay.playback import Playback
from ..tracing.unseen import strays
from ..tracing.unseen.outside import Outside
from .data_files import data_in_options, data_named_in
from .definitions import digest_of_sources, sources_of
from .fingerprint import describe_object
from .fixtures.needs import check_needs
from .fixtures.source import FixtureSources
from .jobs import Job
from .loading_calls import open_recording, recorded_loading
from .own_code import source_digests
from .reads.loaded_values import LoadedValues
from .reads.watch import ReadWatch, listen
from .spec import LoadedInfo, RunSpec
from .tool_rules import ToolRules
from .world import describe_world

if TYPE_CHECKING:
    import asyncio

_PROVIDER_KEYS = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GOOGLE", "MISTRAL", "GROQ", "DEEPSEEK", "XAI", "FIREWORKS")


class LoadedRun:
    def __init__(self, spec: RunSpec) -> None:
        sources.install()
        add_import_paths(*spec.import_paths)
        self.spec = spec
        self.prices = Prices(spec.pricing)
        self.outside = Outside(spec.harmless, is_replay=bool(spec.replay))
        self.values = LoadedValues()
        self.reads = ReadWatch()
        self.agent: Agent | None = None
        self._given_agent: Agent | None = None
        """What `build` makes the agent from."""
        self.user_model = None
        self.is_recording = bool(spec.record or spec.replay)
        """Whether it records or replays."""
        self._recording: Recording | None = None
        self._home = os.getcwd()
        self._agents_folder = self._home
        """Where the agent moved to while it was imported. It is back there while cases run."""
        with self._loading():
            if spec.agent is not None:
                self._load_agent(spec.agent)
            if spec.simulated_user is not None:
                self.user_model = load_chat_model(spec.simulated_user, "simulated user")
            self.fixtures = FixtureSources(spec.fixture)
            self.tool_rules = ToolRules(spec)
            self._listed_scorers = [build(each, spec.judge_model) for each in spec.scorers]
            self.scorers = ScorerSet(self._listed_scorers, spec.pass_threshold, spec.judge_model)
        self.keeps_runnables = spec.collect or self.scorers.reads_run
        """Whether every case keeps all of LangChain's runs. What will score collected answers is not known yet."""
        self._always_involves_state = spec.fixture is not None or self.scorers.reads_state

    @property
    def recording_fault(self) -> str | None:
        return self._recording.fault if self._recording else None

    def info(self) -> LoadedInfo:
        """Once for each run, after `check` and before any attempt."""
        name = self.agent.name if self.agent else ""
        fixture, mocks = self.fixtures.of_suite, self.tool_rules.mocks
        code: list[tuple[Reader, object]] = [("scorer", scorer) for scorer in self._listed_scorers]
        code += [("fixture", fixture.function)] if fixture else []
        code += [("mock", mock.function) for mock in mocks.values() if mock.function]
        sources = [sources_of(each) for _, each in code]
        if any(sources) or self.values.of_cases:
            listen()
        conditions = Conditions(
            loaded_scorers=list(map(stored_form_of_variable, self.spec.scorers, self._listed_scorers)),
            scorer_code=sorted(filter(None, map(digest_of_sources, sources[: len(self._listed_scorers)]))),
            world=describe_world(fixture, mocks),
            grading_data=data_named_in(chain(*sources)) | data_in_options(self.spec.scorers),
            reads=self.values.read(code, has_agent=self.agent is not None),
        )
        return LoadedInfo(name, self.scorers.judges_any_answer(), self.scorers.judges_expected_values(), conditions)

    def with_agent(self, agent: object) -> Self:
        """The same scorers and models, which may be slow to load, for another agent."""
        other = copy(self)
        with self._loading():
            other._load_agent(agent)
        return other

    def build(self, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        """Have a graph factory make its graph, or a server say what it serves. It comes before `check`.

        `loop` is the event loop that will run the cases.
        """
        if isinstance(self._given_agent, GraphFactory):
            with self._loading():
                os.chdir(self._agents_folder)
                self.agent = self._given_agent.build(loop)
        if self.agent is None:
            return
        if self.is_recording and not self.agent.is_recordable:
            raise ProctorError("A served agent's model calls cannot be recorded or replayed. Leave that setting out.")
        if not self.spec.replay:
            self.agent = self.agent.connect(loop)

    def close(self) -> None:
        """Close what a graph factory has opened."""
        if isinstance(self._given_agent, GraphFactory):
            with self._agents_environment():
                os.chdir(self._agents_folder)
                self._given_agent.close()

    def involves_state(self, case: TestCase) -> bool:
        """Whether it has a fixture, or may have a scorer that asks for a state."""
        return self._always_involves_state or bool(case.fixture or case.expected_state or case.scorers)

    def checks_every_case(self) -> bool:
        if self.tool_rules.replaces_tools:
            return True
        if self.scorers.reads_state or (self.agent and self.agent.needs_fixture):
            return True
        return bool(self.agent and self.agent.checks_inputs()) or self.scorers.checks_expected_values()

    def check(self, cases: Sequence[TestCase]) -> None:
        """Raise ProctorError for the first case that cannot be run or scored."""
        if not self.checks_every_case():
            cases = list(filter(TestCase.needs_preflight, cases))
        with _placeholder_keys(self.spec):
            for case in cases:
                try:
                    self.scorers.check(case)
                    has_fixture = bool(self.agent and self.fixtures.for_case(case))
                    check_needs(case, self.scorers.reading_state(case), self.agent, has_fixture=has_fixture)
                    if self.agent:
                        self._check_for_agent(self.agent, case)
                except ProctorError as error:
                    raise ProctorError(f"Case {case.case_id!r}: {error}") from None
        self.values.add_cases(cases)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """For as long as cases run."""
        with self._agents_environment(), contextlib.ExitStack() as stack:
            stack.callback(cleanup.wait)
            if self.agent:
                self._prepare(self.agent)
            if "langchain_core" in sys.modules:
                self._warm_up()
            self._recording = open_recording(self.spec, self._home)
            if self._recording:
                stack.callback(self._recording.close)
            if self.is_recording or (self.agent and self.agent.is_recordable):
                stack.enter_context(strays.watched(self.outside))
                find_earlier_programs(self.outside)
            if self._agents_folder != self._home:
                os.chdir(self._agents_folder)
            stack.enter_context(older_objects_frozen())
            self.reads = ReadWatch()
            yield

    def fingerprint(self) -> Fingerprint:
        loaded: dict[str, object] = {
            "agent": self.agent,
            "scorers": tuple(self._listed_scorers),
            "simulated_user": self.user_model,
            "fixture": self.fixtures.of_suite and self.fixtures.of_suite.function,
        }
        if not isinstance(self.spec.judge_model, str):
            loaded["judge_model"] = self.spec.judge_model
        configurations = {name: describe_object(each) for name, each in loaded.items() if each is not None}
        return Fingerprint(source_digests(), configurations)

    def playback(self, job: Job, role: str) -> Playback | None:
        if self._recording is None:
            return None
        return Playback(self._recording, job.case.case_id, job.repeat, role, self.spec.replay_ignore)

    @contextlib.contextmanager
    def _agents_environment(self) -> Iterator[None]:
        """For users' code. Afterwards the working directory is the caller's again, wherever that code went."""
        secrets.known()  # From now on, every variable that is set is seen.
        with contextlib.chdir("."), _placeholder_keys(self.spec), contextlib.ExitStack() as stack:
            if not self.spec.ambient_tracing:
                stack.enter_context(langsmith_disabled())
            yield

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        with self._agents_environment(), recorded_loading(self.spec, self._home, self.prices, self.outside):
            yield

    def _load_agent(self, agent: object) -> None:
        with contextlib.chdir("."):
            started_in = os.getcwd()
            adapter = as_agent(agent)
            if secrets.MARK in str(self.spec.configurable):
                raise ProctorError("A secret in configurable was masked when it was stored. Give --configurable again.")
            if self.spec.configurable:
                adapter = adapter.with_configurable(self.spec.configurable)
            self.agent = self._given_agent = adapter
            self._agents_folder = self._home if os.getcwd() == started_in else os.getcwd()

    def _prepare(self, agent: Agent) -> None:
        if self.spec.answer_path and agent.output_keys:
            first_step = self.spec.answer_path.partition(".")[0]
            if first_step not in agent.output_keys:
                raise ProctorError(f"answer_path: {unknown('field', first_step, agent.output_keys)}")
        agent.prepare()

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
        self.tool_rules.check(agent, case)
        names = () if self.spec.answer_path else agent.possible_answers(case)
        if len(names) > 1 and self.scorers.needs_one_answer(case):
            raise ProctorError(unclear(names))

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
