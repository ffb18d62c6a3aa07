"""Tells what the agent's own code starts from what a library starts for its own ends."""

import inspect
import sys

_PASS_THROUGH = (
    "proctor.tracing.",
    "proctor._util.carry.",
    "subprocess.",
    "os.",
    "threading.",
    "concurrent.",
    "asyncio.",
    "anyio.",
    "langchain_core.runnables.config.",
    "langsmith.utils.",
)
"""Modules that start threads, tasks and programs for whoever calls them."""
_INSTALLED = ("site-packages", "dist-packages")


def is_agents_own() -> bool:
    """Whether the nearest caller outside `_PASS_THROUGH` is code that was not installed as a package."""
    frame = inspect.currentframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module == "asyncio.events":  # Above this is whoever runs the loop.
            break
        if not f"{module}.".startswith(_PASS_THROUGH):
            package, path = module.partition(".")[0], frame.f_code.co_filename
            return not (package == "proctor" or _is_standard(package, path) or any(map(path.__contains__, _INSTALLED)))
        frame = frame.f_back
    return False


def _is_standard(package: str, path: str) -> bool:
    return package in sys.stdlib_module_names and path.startswith((sys.base_prefix, "<frozen"))
