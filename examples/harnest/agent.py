"""Harnest adds instructions.md and the functions in tools/ to this agent."""

from harnest.agent import Agent
from harnest.model import LiteLLMModel

root_agent = Agent(name="order_support", model=LiteLLMModel.from_openai_environment(), history="session")
