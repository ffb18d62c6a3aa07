"""A customer-support agent, in three versions.

Set SUPPORT_MODEL to anything that `init_chat_model` accepts, such as openai:gpt-4o-mini. Without it, a script replies.
"""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain.chat_models import init_chat_model
from script import reply
from shop import DRY_RUN_TOOLS, TOOLS, Shop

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


def build(*middleware, tools=TOOLS, prompt=PROMPT):
    retry = ToolRetryMiddleware(tools=["get_order"], retry_on=(TimeoutError,), initial_delay=0.01)
    return create_agent(model, tools, system_prompt=prompt, middleware=[retry, *middleware], context_schema=Shop)


agent = build()
agent_v2 = build(CurrentTurnOnly())
# It makes the right calls and says the right words, and cancels nothing. Only the database shows that.
agent_dry_run = build(tools=DRY_RUN_TOOLS)
