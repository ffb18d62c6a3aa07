"""Holds a run's mocks, forbidden tools and routes against the agent: before the run, and in each attempt."""

from pathlib import Path
from time import perf_counter

from msgspec.structs import replace

from .._util.errors import ProctorError, unknown
from .._util.values import show_call
from ..agents.fixture import fixture_in_use
from ..agents.protocol import Agent
from ..model.case import TestCase
from ..model.mocks import mocks_relative_to
from ..model.result import CaseResult
from ..scorers.offered_tools import is_near, misspelling
from ..scorers.trajectory import TrajectoryScorer, forbidden_calls
from ..tracing.recorder import Recorder
from ..tracing.tools import bodies, functions, streams
from ..tracing.tools.guard import ToolGuard, no_such_tool, not_replaceable
from ..tracing.tools.inventory import Inventory
from ..tracing.tools.mocks import Mock, load_mocks
from .reads.watch import ReadWatch
from .spec import RunSpec

_NO_LONGER = "which is no longer forbidden, so it has no answer to score. Run the agent again."


class ToolRules:
    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self.mocks = load_mocks(spec.mock_tools)
        self._replayed = spec.replay_tools if spec.record or spec.replay else []
        self._inventories: dict[int, tuple[Agent, Inventory]] = {}
        """By `id`, since an adapter need not be hashable. Holding the agent keeps that id its own."""
        self.replaces_tools = bool(self.mocks or self._replayed)
        """Whether every case has some tool replaced."""

    def check(self, agent: Agent, case: TestCase) -> None:
        """Raise ProctorError for a name that is sure to be wrong."""
        parts = (case, *case.turns)
        replaced = dict.fromkeys(self._replayed, "replay_tools") | dict.fromkeys(self._mocks_for(case), "mock_tools")
        nodes = [name for part in parts for name in part.nodes or ()]
        if not agent.is_recordable:
            if replaced or (nodes and not agent.has_final_state):  # A graph's server tells of its nodes.
                setting = next(iter(replaced.values()), "nodes")
                raise ProctorError(f"{setting} cannot apply to a served agent, which runs elsewhere. Leave it out.")
            return
        if not (replaced or nodes or any(part.forbidden_tools for part in parts)):
            return
        inventory = self._inventory(agent)
        if inventory.may_grow:
            return
        for name in sorted(replaced.keys() - inventory.tools):
            if self._spec.has_fixture(case) and not any(is_near(name, tool) for tool in inventory.tools):
                continue  # The fixture may bring it. The attempt finds out before its first call.
            if name in inventory.mentioned:
                raise ProctorError(not_replaceable(replaced[name], name))
            raise ProctorError(no_such_tool(replaced[name], name, inventory.tools))
        for part in parts:
            if mistake := misspelling(part, inventory.tools, inventory.mentioned):
                raise ProctorError(mistake)
        if inventory.nodes:
            _check_nodes(nodes, inventory.nodes)

    def attach(self, recorder: Recorder, agent: Agent, case: TestCase, reads: ReadWatch) -> None:
        forbids = bool(case.forbidden_tools or (case.turns and any(turn.forbidden_tools for turn in case.turns)))
        if not (forbids or self.replaces_tools or case.mock_tools):
            return
        if not (agent.is_recordable or agent.has_final_state):  # A graph's server waits for us at an approval.
            return
        began = perf_counter()
        streams.install()
        inventory = self._inventory(agent)
        if forbids:
            recorder.known_tools = tuple(sorted(inventory.tools))
        mocks = self._mocks_for(case)
        for mock in mocks.values():
            if mock.function:
                reads.follow_within_agent(recorder, "mock", mock.function)
        recorder.guard = ToolGuard(
            recorder, case, mocks, self._replayed, inventory, lambda: Inventory(agent, fixture_in_use.get())
        )
        in_turns = {name for turn in case.turns for name in turn.forbidden_tools}
        for name, kind in inventory.classes:
            if recorder.guard.may_stop(name) or name in in_turns:
                bodies.watch(kind)
        for name, function in inventory.functions:
            if recorder.guard.may_stop(name) or name in in_turns:
                functions.watch(recorder, name, function)
        recorder.exclude_time(perf_counter() - began)

    def _mocks_for(self, case: TestCase) -> dict[str, Mock]:
        if not case.mock_tools:
            return self.mocks
        return self.mocks | load_mocks(mocks_relative_to(Path(case.scorers_folder or ""), case.mock_tools))

    def _inventory(self, agent: Agent) -> Inventory:
        if id(agent) not in self._inventories:
            self._inventories[id(agent)] = agent, Inventory(agent)
        return self._inventories[id(agent)][1]


def _check_nodes(route: list[str], nodes: set[str]) -> None:
    for name in route:
        if name not in nodes and not nodes.issuperset(name.split("/")):
            raise unknown("node", name, sorted(nodes))


def judge_stopped(result: CaseResult, case: TestCase) -> CaseResult:
    """The verdict on an attempt that was stopped before a forbidden tool. `case` may have been edited since."""
    stopped = [call for call in result.tool_calls if call.status == "forbidden"]
    if not stopped or not (result.status == "failed" or (result.error or "").endswith(_NO_LONGER)):
        return result
    still_forbidden = [call for call in stopped if case.forbids(call.name, call.turn)]
    if not still_forbidden:
        reason = f"It was stopped before {show_call(stopped[0].name, stopped[0].args)}, {_NO_LONGER}"
        return replace(result, status="error", error=reason, scores={})
    score = forbidden_calls(still_forbidden)
    if not any(call.name in case.forbidden_tools for call in still_forbidden):
        score = replace(score, reason=f"turn {still_forbidden[0].turn + 1}: {score.reason}")
    name = TrajectoryScorer.name
    return replace(result, status="failed", error=f"{name}: {score.reason}", scores={name: score})
