"""Tells what the agent's own code starts from what a library starts for its own ends."""

import inspect
import sys

_GO_BETWEENS = (
    "proctor.tracing.",
    "proctor._util.carry.",
    "subprocess.",
    "os.",
    "threading.",
    "concurrent.",
    "asyncio.",
    "anyio.",
)
_INSTALLED = ("site-packages", "dist-packages")


def is_agents_own(*, if_unknown: bool = False) -> bool:
    """Whether the nearest caller that is no go-between is code that was not installed as a package."""
    frame = inspect.currentframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module == "asyncio.events":  # Above this is whoever runs the loop.
            break
        if not f"{module}.".startswith(_GO_BETWEENS):
            package, path = module.partition(".")[0], frame.f_code.co_filename
            return not (package == "proctor" or _is_standard(package, path) or any(map(path.__contains__, _INSTALLED)))
        frame = frame.f_back
    return if_unknown


def _is_standard(package: str, path: str) -> bool:
    return package in sys.stdlib_module_names and path.startswith((sys.base_prefix, "<frozen"))
