"""What replacing a tool needs of LangChain's internals. tests/test_private_names.py fails when one of them moves."""

import functools
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Any

Body = Callable[..., Any]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

BODY_METHODS = ("_run", "_arun")


def with_body(
    tool: Any, run: Callable[[Body, Arguments], Any], arun: Callable[[Body, Arguments], Awaitable[Any]]
) -> Any:
    """A copy that validates, reports and handles errors as `tool` does. `run` and `arun` are given the real body."""

    # LangChain reads the body's signature to learn what to pass it.
    @functools.wraps(tool._run)
    def body(*args: Any, **kwargs: Any) -> Any:
        return run(tool._run, (args, kwargs))

    @functools.wraps(tool._arun)
    async def async_body(*args: Any, **kwargs: Any) -> Any:
        return await arun(tool._arun, (args, kwargs))

    other = copy(tool)
    vars(other).update(_run=body, _arun=async_body)
    return other


def watch_validation(tool_class: Any, on_rejected: Callable[[], None]) -> None:
    """Callbacks cannot tell arguments that a schema rejects from an error in the tool's body."""
    validate = tool_class._to_args_and_kwargs

    @functools.wraps(validate)
    def validate_and_report(*args: Any, **kwargs: Any) -> Any:
        try:
            return validate(*args, **kwargs)
        except Exception:
            on_rejected()
            raise

    tool_class._to_args_and_kwargs = validate_and_report


def watch_handled_errors(module: Any, on_error: Callable[[object], None]) -> None:
    """Without a call's id, a tool that handles its own error returns the bare text, just as for a success."""
    format_output = module._format_output

    @functools.wraps(format_output)
    def format_and_report(content: object, artifact: object, tool_call_id: object, name: str, status: str) -> Any:
        if status == "error" and tool_call_id is None:
            on_error(content)
        return format_output(content, artifact, tool_call_id, name, status)

    module._format_output = format_and_report
