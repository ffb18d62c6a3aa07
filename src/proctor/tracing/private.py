"""What tracing needs of the LangSmith SDK's internals. tests/test_private_names.py fails when one of them moves."""

from collections.abc import Callable
from typing import Any


def watch_traceable(run_helpers: Any, on_call: Callable[[Any, str], None]) -> None:
    """Report each call of a `@traceable` function, and its run's name. The SDK has no hook while tracing is off."""
    set_up = getattr(run_helpers, "_setup_run", None)
    if set_up is None:
        return

    def set_up_and_report(func: Any, container_input: Any, *args: Any, **kwargs: Any) -> Any:
        on_call(func, container_input.get("name") or getattr(func, "__name__", type(func).__name__))
        return set_up(func, container_input, *args, **kwargs)

    run_helpers._setup_run = set_up_and_report
