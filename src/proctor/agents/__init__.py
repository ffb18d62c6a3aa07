"""The adapter layer: one protocol for functions, LangChain runnables and served agents."""

from typing import Any

from ..model.errors import ProctorError
from ..references import load
from .function import FunctionAgent
from .protocol import Agent


def as_agent(agent: Any) -> Agent:
    if isinstance(agent, str) and agent.startswith(("http://", "https://")):
        from .http import HttpAgent

        return HttpAgent(agent)
    if isinstance(agent, str):
        agent = load(agent, "agent")
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, type) and {"__call__", "invoke"} & set(dir(agent)):
        raise ProctorError(f"The agent {agent.__name__} is a class. Pass an instance of it.")
    if hasattr(agent, "invoke"):
        from .runnable import LangChainAgent

        return LangChainAgent(agent)
    if callable(agent):
        return FunctionAgent(agent)
    remedy = "Call .compile() on it." if hasattr(agent, "compile") else "Pass a function, a runnable or a URL."
    raise ProctorError(f"The agent is a {type(agent).__name__}, which cannot be called. {remedy}")
