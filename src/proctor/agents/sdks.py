"""The agents of pydantic-ai and of the OpenAI Agents SDK. Their calls are traced on the wire."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from .._util.classes import class_names
from .._util.errors import ProctorError
from .._util.values import as_text, show_call
from ..model.case import TestCase
from ..model.states import QUESTION_NAMES
from .protocol import MAX_RESUMES, Agent, Session


class _SdkAgent(Agent):
    is_async = True
    returns_answer = True

    def __init__(self, agent: Any) -> None:
        self.name = agent.name or "agent"
        self._agent = agent

    def checks_inputs(self) -> bool:
        return True

    def check(self, case: TestCase) -> None:
        for approve in (case.approve, *(turn.approve for turn in case.turns)):
            if not isinstance(approve, bool | None):
                raise ProctorError(f"the agent {self.name} can only be given true or false for `approve`.")

    async def respond(self, message: object, session: Session) -> object:
        result = await self._start(_prompt(message), session)
        for _ in range(MAX_RESUMES):
            if not self._waiting_for(result) or session.approve is None:
                break
            result = await self._resume(result, session)
        waiting_for = self._waiting_for(result)
        session.recorder.paused_at = waiting_for
        session.memory = result
        return None if waiting_for else self._output(result)

    @abstractmethod
    async def _start(self, prompt: Any, session: Session) -> Any:
        """The SDK's result of a turn. `session.memory` is that of the turn before."""

    @abstractmethod
    async def _resume(self, result: Any, session: Session) -> Any:
        """Go on after answering each call that waits for approval."""

    @abstractmethod
    def _waiting_for(self, result: Any) -> str | None: ...

    @abstractmethod
    def _output(self, result: Any) -> object: ...


class PydanticAgent(_SdkAgent):
    async def _start(self, prompt: Any, session: Session) -> Any:
        history = session.memory.all_messages() if session.memory else None
        if isinstance(prompt, list) and all(isinstance(item, Mapping) for item in prompt):
            history, prompt = [*(history or ()), *map(_pydantic_message, prompt)], None
        return await session.wait(self._agent.run(prompt, message_history=history, deps=_fixture(session)))

    async def _resume(self, result: Any, session: Session) -> Any:
        from pydantic_ai import DeferredToolResults

        if result.output.calls:
            raise ProctorError(f"{self._waiting_for(result)} is to be run outside the agent, so it cannot be approved.")
        answers = DeferredToolResults(
            approvals={call.tool_call_id: bool(session.approve) for call in result.output.approvals}
        )
        history = result.all_messages()
        return await session.wait(
            self._agent.run(message_history=history, deferred_tool_results=answers, deps=_fixture(session))
        )

    def _waiting_for(self, result: Any) -> str | None:
        if "DeferredToolRequests" not in class_names(result.output):
            return None
        call = [*result.output.calls, *result.output.approvals][0]
        return show_call(call.tool_name, call.args_as_dict())

    def _output(self, result: Any) -> object:
        return result.output


class OpenAIAgent(_SdkAgent):
    async def _start(self, prompt: Any, session: Session) -> Any:
        from agents import Runner

        if (earlier := session.memory) is None:
            return await session.wait(Runner.run(self._agent, prompt, context=_fixture(session)))
        items = prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]
        # After a hand-off, the conversation stays with the agent that took it over.
        history: list[Any] = [*earlier.to_input_list(), *items]
        return await session.wait(Runner.run(earlier.last_agent, history, context=_fixture(session)))

    async def _resume(self, result: Any, session: Session) -> Any:
        from agents import Runner

        state = result.to_state()
        for request in result.interruptions:
            (state.approve if session.approve else state.reject)(request)
        return await session.wait(Runner.run(self._agent, state))

    def _waiting_for(self, result: Any) -> str | None:
        requests = getattr(result, "interruptions", None)
        return f"{requests[0].name}({requests[0].arguments or ''})" if requests else None

    def _output(self, result: Any) -> object:
        return result.final_output


_ADAPTERS: dict[tuple[str, str], type[_SdkAgent]] = {
    ("pydantic_ai", "AbstractAgent"): PydanticAgent,
    ("agents", "AgentBase"): OpenAIAgent,
}


def is_sdk_agent(agent: object) -> bool:
    return _adapter_class(agent) is not None


def sdk_adapter(agent: object) -> Agent | None:
    adapter = _adapter_class(agent)
    return adapter(agent) if adapter else None


def _adapter_class(agent: object) -> type[_SdkAgent] | None:
    origins = ((str(kind.__module__).partition(".")[0], kind.__name__) for kind in type(agent).__mro__)
    return next((_ADAPTERS[origin] for origin in origins if origin in _ADAPTERS), None)


def _fixture(session: Session) -> Any:
    return None if session.fixture is UNSET else session.fixture


def _prompt(message: object) -> str | list[object]:
    """Text, or a list of messages or of the SDK's own parts."""
    if isinstance(message, Mapping) and len(message) == 1 and message.keys() & {*QUESTION_NAMES, "messages"}:
        [message] = message.values()
    if isinstance(message, list) and message:
        is_chat = all(isinstance(item, Mapping) and "role" in item for item in message)
        if is_chat or any(type(item).__module__.startswith("pydantic_ai") for item in message):
            return message
    return as_text(message)


def _pydantic_message(message: Mapping[str, object]) -> object:
    from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart

    text = as_text(message.get("content"))
    if message["role"] == "assistant":
        return ModelResponse([TextPart(text)])
    return ModelRequest([SystemPromptPart(text) if message["role"] == "system" else UserPromptPart(text)])
