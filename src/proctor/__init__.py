"""Evaluate agents: does it work, what does it cost, did this change break it?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__

if TYPE_CHECKING:
    from .agents.runnable import LangChainAgent
    from .calibrating import calibrate
    from .datasets import load_cases
    from .harness import EvalHarness
    from .model.case import TestCase, Turn
    from .model.errors import ProctorError
    from .model.result import AgentOutput, CaseResult, Score
    from .report import EvalReport, compare, load_run
    from .stored_runs import rescore
    from .tracing.manual import record_model_call, record_tool_call

__all__ = [
    "AgentOutput",
    "CaseResult",
    "EvalHarness",
    "EvalReport",
    "LangChainAgent",
    "ProctorError",
    "Score",
    "TestCase",
    "Turn",
    "calibrate",
    "compare",
    "load_cases",
    "load_run",
    "record_model_call",
    "record_tool_call",
    "rescore",
]

# Each name is imported when it is first used: the CLI, its children and the pytest plugin all pay for this module.
_HOMES = {
    "agents.runnable": ("LangChainAgent",),
    "calibrating": ("calibrate",),
    "datasets": ("load_cases",),
    "harness": ("EvalHarness",),
    "model.case": ("TestCase", "Turn"),
    "model.errors": ("ProctorError",),
    "model.result": ("AgentOutput", "CaseResult", "Score"),
    "report": ("EvalReport", "compare", "load_run"),
    "stored_runs": ("rescore",),
    "tracing.manual": ("record_model_call", "record_tool_call"),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("scorers", "testing"):
            return import_module(f".{name}", __name__)
        for module, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f".{module}", __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
