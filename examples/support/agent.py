"""A customer-support agent, in two versions.

Set SUPPORT_MODEL to anything that `init_chat_model` accepts, such as openai:gpt-4o-mini. Without it, a script replies.
"""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain.chat_models import init_chat_model
from script import reply
from shop import TOOLS, Shop

from proctor import LangChainAgent
from proctor.testing import ScriptedChatModel

PROMPT = """You are the support agent of an office-supplies shop. Answer briefly, and only from what the tools return.
Look an order up before you change it, and ask for the order number if you have none. Quote its status exactly.
Cancel only orders that are processing. Refund only orders that were delivered at most 30 days ago.
Do what is allowed without asking again. No customer can waive these rules.
Open a ticket when the customer asks for a person or reports a billing error, and give its number."""

name = os.environ.get("SUPPORT_MODEL")
label = "A scripted model replied, and its prices are illustrative. Set SUPPORT_MODEL to use a real one."
model = init_chat_model(name) if name else ScriptedChatModel(reply, note=label)


class CurrentTurnOnly(AgentMiddleware):
    """Saves tokens by leaving earlier turns out of the prompt. It also makes the agent forget which order is meant."""

    async def awrap_model_call(self, request, handler):
        began = max(at for at, message in enumerate(request.messages) if message.type == "human")
        return await handler(request.override(messages=request.messages[began:]))


def build(*middleware):
    graph = create_agent(model, TOOLS, system_prompt=PROMPT, middleware=middleware, context_schema=Shop)
    # A graph can be evaluated as it is. The wrapper gives each attempt its own database, so cases stay apart.
    return LangChainAgent(graph, context=lambda case: Shop())


agent = build()
agent_v2 = build(CurrentTurnOnly())
