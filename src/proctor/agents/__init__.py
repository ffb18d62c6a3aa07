"""The adapter layer: one protocol for functions, LangChain runnables, other frameworks' agents and served agents."""

from .._util.chat_models import is_model_name, load_chat_model
from .._util.classes import class_names
from .._util.errors import ProctorError
from .._util.imports import import_object, split_project_reference
from .configured import Configured
from .factories import GraphFactory, is_factory
from .function import FunctionAgent
from .langchain import called_graphs
from .protocol import Agent
from .sdks import sdk_adapter


def as_agent(agent: object) -> Agent:
    """The adapter for an object, or for the URL, project, chat model or reference that a text names."""
    called_graphs.install()
    if isinstance(agent, Configured):
        agent = agent.load()
    if isinstance(agent, str):
        agent = _load(agent)
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, type) and {"__call__", "invoke"} & set(dir(agent)):
        raise ProctorError(f"The agent {agent.__name__} is a class. Pass an instance of it.")
    if hasattr(agent, "invoke"):
        return _adapt_runnable(agent)
    if adapter := sdk_adapter(agent):
        return adapter
    if callable(agent) and is_factory(agent):
        return GraphFactory(agent)
    if callable(agent):
        return FunctionAgent(agent)
    remedy = "Call .compile() on it." if hasattr(agent, "compile") else "Pass a function, a runnable or a URL."
    raise ProctorError(f"The agent is a {type(agent).__name__}, which cannot be called. {remedy}")


def _adapt_runnable(runnable: object) -> Agent:
    from .langchain.parts import unbound
    from .langchain.runnable import LangChainAgent

    if "RemoteGraph" not in class_names(unbound(runnable)):
        return LangChainAgent(runnable)
    from .langchain.remote import RemoteGraphAgent

    return RemoteGraphAgent(runnable)


def _load(name: str) -> object:
    if name.startswith(("http://", "https://")):
        from .http.url import UrlAgent

        return UrlAgent(name)
    if reference := split_project_reference(name):
        from .langchain.project import Project

        return Project(*reference).load()
    if is_model_name(name):
        return load_chat_model(name, "agent")
    return import_object(name, "agent")
