"""Answers one call of a LangChain tool from a mock or a recording."""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from langchain_core.callbacks.manager import BaseRunManager
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException

from ..._util.values import describe_error
from ...model.trace import ToolCall
from .guard import ToolGuard
from .mocks import Mock
from .private import Arguments, Body, with_body
from .recorded import RecordedCall


class StandIn:
    """It takes the place of the tool's body alone. `get_call` gives the call's span, once LangChain has reported it."""

    def __init__(
        self, tool: BaseTool, guard: ToolGuard, get_call: Callable[[], ToolCall | None], call_id: str | None
    ) -> None:
        self._tool = tool
        self._guard = guard
        self._get_call = get_call
        self._call_id = call_id

    def as_tool(self) -> BaseTool:
        return cast(BaseTool, with_body(self._tool, self._run, self._arun))

    def _run(self, body: Body, arguments: Arguments) -> object:
        call = self._begin()
        if refusal := self._check_json_schema(call):
            return self._in_tools_format(refusal)
        mock = self._take_mock(call)
        if mock:
            with self._stopping_on_bugs(mock):
                result = self._bind(mock, arguments)()
                return self._in_tools_format(_wait_for(result) if inspect.isawaitable(result) else result)
        args, kwargs = arguments
        if call.name not in self._guard.replayed:
            return body(*args, **kwargs)
        with RecordedCall(self._guard.recorder, call, self._call_id) as recorded:
            return recorded.replay() if recorded.is_found else recorded.keep(body(*args, **kwargs))

    async def _arun(self, body: Body, arguments: Arguments) -> object:
        call = self._begin()
        if refusal := self._check_json_schema(call):
            return self._in_tools_format(refusal)
        mock = self._take_mock(call)
        if mock:
            answer = self._bind(mock, arguments)
            with self._stopping_on_bugs(mock):
                result = answer() if mock.is_async else await asyncio.to_thread(answer)
                return self._in_tools_format(await result if inspect.isawaitable(result) else result)
        args, kwargs = arguments
        if call.name not in self._guard.replayed:
            return await body(*args, **kwargs)
        with RecordedCall(self._guard.recorder, call, self._call_id) as recorded:
            return recorded.replay() if recorded.is_found else recorded.keep(await body(*args, **kwargs))

    def _begin(self) -> ToolCall:
        call = self._get_call() or ToolCall(name=self._tool.name, id=-1)  # There is none once the attempt has ended.
        self._guard.intercept(call)
        return call

    def _take_mock(self, call: ToolCall) -> Mock | None:
        mock = self._guard.take_mock(self._tool.name)
        call.mocked |= mock is not None
        return mock

    def _check_json_schema(self, call: ToolCall) -> ToolMessage | None:
        """LangChain leaves such a schema to the tool's body. For MCP that is a server, which answers with an error."""
        schema = self._tool.args_schema
        if not (isinstance(schema, dict) and self._guard.has_mock(self._tool.name)):
            return None
        from jsonschema import Draft202012Validator
        from jsonschema.exceptions import best_match
        from referencing import Registry

        validator = Draft202012Validator(schema, registry=Registry())  # With an empty registry it fetches nothing.
        error = best_match(validator.iter_errors(call.executed_args or call.args))
        if error is None:
            return None
        call.is_rejected = True
        text = f"Input validation error: {error.message}"
        if self._call_id is None:
            raise ToolException(text)
        return ToolMessage(text, tool_call_id=self._call_id, name=self._tool.name, status="error")

    def _bind(self, mock: Mock, arguments: Arguments) -> Callable[[], Any]:
        args, kwargs = arguments
        offered = {name: value for name, value in kwargs.items() if not _is_langchains_own(name, value)}
        try:
            return mock.bind(args, offered, self._call_id)
        except TypeError as error:
            has = ", ".join(offered) or "none by name"
            reason = f"The mock of {self._tool.name} cannot take the call: {error}. The call's arguments are: {has}."
            self._guard.recorder.stop("error", reason)

    @contextlib.contextmanager
    def _stopping_on_bugs(self, mock: Mock) -> Iterator[None]:
        """These errors are bugs in a mock's function. An agent that handles its tools' errors would hide them."""
        try:
            yield
        except (NameError, ImportError) as error:
            if mock.function is None:
                raise
            self._guard.recorder.stop("error", f"The mock of {self._tool.name} failed: {describe_error(error)}")

    def _in_tools_format(self, result: object) -> object:
        is_pair = isinstance(result, tuple) and len(result) == 2
        return (result, None) if self._tool.response_format == "content_and_artifact" and not is_pair else result


def _is_langchains_own(name: str, value: object) -> bool:
    is_config = name == "config" and (value is None or (isinstance(value, dict) and "callbacks" in value))
    return is_config or isinstance(value, BaseRunManager)


def _wait_for(result: Awaitable[object]) -> object:
    """On another thread, since this one may be running an event loop."""

    async def wait() -> object:
        return await result

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, wait()).result()
