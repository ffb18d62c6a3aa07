"""Decides, for one attempt, whether a tool may run."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NoReturn

from ..._util.errors import unknown
from ..._util.values import show_call
from ...model.case import TestCase
from ...model.shared_values import unpack
from ...model.trace import AnySpan, ModelCall, ToolCall
from ...scorers.offered_tools import is_near, names_in_request
from ..recorder import Recorder, Stop
from ..spans.kept_values import value_table
from .inventory import Inventory
from .mocks import Mock

_KEYS_OF_FUNCTIONS = {
    *("type", "function", "custom", "name", "description", "parameters", "strict", "input_schema", "cache_control"),
    *("functionDeclarations", "function_declarations"),
}
_REMEDY = "Make it one with @tool and call its invoke, or give the agent a stand-in through a fixture."
_GO_THROUGH_INVOKE = "Have the agent call the tool's invoke, or replace that code in a fixture."

under_way: set["ToolGuard"] = set()
"""The guards of the attempts that have not ended."""


class ToolGuard:
    """A tool is replaced if it is mocked or replayed, and only a LangChain tool can be.

    `inventory` is the agent's as it was first seen. `look_again` lists what the agent can reach by now.
    """

    def __init__(
        self,
        recorder: Recorder,
        case: TestCase,
        mocks: Mapping[str, Mock],
        replayed: Collection[str],
        inventory: Inventory,
        look_again: Callable[[], Inventory],
    ) -> None:
        self.recorder = recorder
        self.replayed = replayed
        self.replaced = {*mocks, *replayed}
        self._case = case
        self._mocks = mocks
        self._inventory = inventory
        self._look_again = look_again
        self._unseen = self.replaced - inventory.tools
        """Replaced names that are not yet known to be those of LangChain tools."""
        self._uses: Counter[str] = Counter()
        self._requests: dict[int, ToolCall] = {}
        """Those for replaced tools that have not reached a stand-in."""
        self._intercepted: set[int] = set()
        under_way.add(self)
        recorder.on_close(self._close)

    def forbids(self, name: str) -> bool:
        return self._case.forbids(name, self.recorder.turn)

    def may_stop(self, name: str) -> bool:
        return name in self.replaced or self.forbids(name)

    def keeps_from_running(self, name: str) -> bool:
        """Whether the tool's real body must not run now, other than through its `invoke`."""
        return self.has_mock(name) or name in self.replayed or self.forbids(name)

    def stop_direct_call(self, name: str, args: dict[str, object]) -> NoReturn:
        with self.recorder.lock:
            self._stop_if_forbidden([ToolCall(name=name, args=args)])
        self.recorder.stop(
            "error",
            f"{self.setting_of(name)}: the body of {name} was called without its LangChain tool being invoked, so it "
            f"was stopped. {_GO_THROUGH_INVOKE}",
        )

    def check_requests(self, calls: Sequence[ToolCall]) -> None:
        """A model has asked for these, and they are in the trace. The agent has not seen the reply yet."""
        self._stop_if_forbidden([call for call in calls if call.status in ("not_run", "invalid")])
        for call in calls:
            if call.name in self.replaced and call.status == "not_run":
                self._requests[call.id] = call
        self._check_names([call.name for call in calls])

    def check_start(self, span: AnySpan) -> None:
        if isinstance(span, ToolCall):
            self._stop_if_forbidden([span])
            self._check_names([span.name])
        elif isinstance(span, ModelCall) and span.is_step:
            self._check_bypassed(list(self._requests.values()))
            if self._unseen:
                self._check_offer(unpack(span.parameters, value_table(self.recorder).entries, lambda *_: "", None))

    def see_tool(self, name: str) -> None:
        """A LangChain tool of this name exists."""
        with self.recorder.lock:
            self._unseen.discard(name)

    def intercept(self, call: ToolCall) -> None:
        with self.recorder.lock:
            self._intercepted.add(call.id)
            self._requests.pop(call.id, None)

    def has_mock(self, name: str) -> bool:
        """Whether there is one that is not used up."""
        mock = self._mocks.get(name)
        return mock is not None and self._uses[name] != mock.times

    def take_mock(self, name: str) -> Mock | None:
        with self.recorder.lock:
            if not self.has_mock(name):
                return None
            self._uses[name] += 1
            return self._mocks[name]

    def setting_of(self, name: str) -> str:
        return "mock_tools" if name in self._mocks else "replay_tools"

    def _stop_if_forbidden(self, calls: Sequence[ToolCall]) -> None:
        if forbidden := [call for call in calls if self.forbids(call.name)]:
            for call in forbidden:
                self.recorder.add(call)
                call.status, call.executions, call.is_unobserved = "forbidden", 0, False
            self.recorder.stop("failed", f"Stopped before {show_call(forbidden[0].name, forbidden[0].args)}.")

    def _check_offer(self, parameters: object) -> None:
        """A provider runs its own tools within the request, so this is the last chance to stop one."""
        tools = parameters.get("tools") if isinstance(parameters, dict) else None
        # Such as {"type": "web_search_preview"}, or Gemini's {"googleSearch": {}}.
        kinds = [kind for tool in tools or () if isinstance(tool, dict) for kind in (tool.get("type"), *tool)]
        kinds = [kind for kind in kinds if isinstance(kind, str) and kind not in _KEYS_OF_FUNCTIONS]
        built_in = [name for name in self._unseen if any(is_near(name, kind) for kind in kinds)]
        self._check_names([*names_in_request(parameters), *built_in])

    def _check_names(self, in_use: Sequence[str]) -> None:
        if self._unseen and self._problem(in_use):
            self._inventory = self._look_again()
            self._unseen -= self._inventory.tools
            if problem := self._problem(in_use):
                self.recorder.stop("error", problem)

    def _problem(self, in_use: Sequence[str]) -> str | None:
        """A name may stay unseen only while the agent's code shows that it may yet make such a tool."""
        inventory = self._inventory
        others = sorted({*in_use, *inventory.tools} - self.replaced)
        for name in sorted(self._unseen):
            if name in in_use:
                return not_replaceable(self.setting_of(name), name)
            may_appear = inventory.may_grow and name in inventory.mentioned
            if not may_appear or any(is_near(name, other) for other in others):
                return no_such_tool(self.setting_of(name), name, others)
        return None

    def _check_bypassed(self, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            if not call.executions and call.name in self._inventory.tools_of_nodes:
                continue  # A reviewer or middleware has answered, since a ToolNode never goes round a tool.
            has_run = call.status == "ok" or (call.status == "failed" and call.executions and not call.is_rejected)
            if has_run and call.id not in self._intercepted and call.end_ms is not None:
                self._stop_for_bypass(call.name)

    def _stop_for_bypass(self, name: str) -> NoReturn:
        self.recorder.stop(
            "error",
            f"{self.setting_of(name)}: a call of {name} was answered without its LangChain tool being invoked, so the "
            f"real code may have run. {_GO_THROUGH_INVOKE}",
        )

    def _close(self) -> None:
        under_way.discard(self)
        if self.replaced and self.recorder.has_answered:
            calls = [span for span in self.recorder.spans if isinstance(span, ToolCall) and span.name in self.replaced]
            with contextlib.suppress(Stop):  # The recorder has the reason.
                self._check_bypassed(calls)
                self._check_names([])


def no_such_tool(setting: str, name: str, tools: Collection[str]) -> str:
    if not tools:
        return f"{setting} names {name!r}, and the agent has no LangChain tool. {_REMEDY}"
    return f"{setting}: {unknown('tool', name, sorted(tools))}"


def not_replaceable(setting: str, name: str) -> str:
    return f"{setting} names {name!r}, which is not a LangChain tool, so it cannot be replaced. {_REMEDY}"
