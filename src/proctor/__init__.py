"""Evaluate agents: does it work, what does it cost, did this change break it?"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._util.version import __version__ as __version__

if TYPE_CHECKING:
    from ._util.errors import ProctorError
    from .agents.fixture import current_fixture
    from .agents.langchain.runnable import LangChainAgent
    from .agents.protocol import Agent
    from .config.cases import load_cases
    from .harness import EvalHarness, compare_agents
    from .model.case import TestCase, Turn
    from .model.result import AgentOutput, CaseResult, Score
    from .model.trace import ToolCall, Trace
    from .runs.calibrate import calibrate
    from .runs.importing import import_traces
    from .runs.lifecycle import Interrupted
    from .runs.ranking import Ranking, load_ranking
    from .runs.report import EvalReport, compare, load_run
    from .runs.rescore import rescore
    from .scorers.base import Scorer
    from .tracing.manual import record_model_call, record_retrieval, record_tool_call

__all__ = [
    "Agent",
    "AgentOutput",
    "CaseResult",
    "EvalHarness",
    "EvalReport",
    "Interrupted",
    "LangChainAgent",
    "ProctorError",
    "Ranking",
    "Score",
    "Scorer",
    "TestCase",
    "ToolCall",
    "Trace",
    "Turn",
    "calibrate",
    "compare",
    "compare_agents",
    "current_fixture",
    "import_traces",
    "load_cases",
    "load_ranking",
    "load_run",
    "record_model_call",
    "record_retrieval",
    "record_tool_call",
    "rescore",
]

# Each name is imported when it is first used: the CLI, its children and the pytest plugin all pay for this module.
_NAMES_BY_MODULE = {
    "_util.errors": ("ProctorError",),
    "agents.fixture": ("current_fixture",),
    "agents.langchain.runnable": ("LangChainAgent",),
    "agents.protocol": ("Agent",),
    "config.cases": ("load_cases",),
    "harness": ("EvalHarness", "compare_agents"),
    "model.case": ("TestCase", "Turn"),
    "model.result": ("AgentOutput", "CaseResult", "Score"),
    "model.trace": ("ToolCall", "Trace"),
    "runs.calibrate": ("calibrate",),
    "runs.importing": ("import_traces",),
    "runs.lifecycle": ("Interrupted",),
    "runs.ranking": ("Ranking", "load_ranking"),
    "runs.report": ("EvalReport", "compare", "load_run"),
    "runs.rescore": ("rescore",),
    "scorers.base": ("Scorer",),
    "tracing.manual": ("record_model_call", "record_retrieval", "record_tool_call"),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("scorers", "testing"):
            return import_module(f".{name}", __name__)
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f".{module}", __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
