"""A real LangGraph agent whose scripted model does what the user's last message says."""

import asyncio
import threading
import time
from typing import NotRequired

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime, tool
from langgraph.types import interrupt

from proctor.testing import ScriptedChatModel, tool_call

started = threading.Event()
"""Set when a tool begins to hang."""


class ShopState(AgentState):
    customer: NotRequired[str]


@tool
def get_order(order_id: int) -> str:
    """Look up an order."""
    return f"Order {order_id} ships Friday."


@tool
def whoami(runtime: ToolRuntime) -> str:
    """Name the customer."""
    return f"You are {runtime.state.get('customer', 'a stranger')}."


@tool
def refund(order_id: int) -> str:
    """Refund an order, once someone has approved."""
    return "Refunded." if interrupt(f"Refund order {order_id}?") else "Kept."


@tool
async def dawdle(how: str, seconds: float) -> str:
    """Take a while: awaiting, on a thread, blocking the event loop, or deaf to cancellation."""
    started.set()
    if how == "block":
        time.sleep(seconds)
    elif how == "thread":
        await asyncio.to_thread(time.sleep, seconds)
    elif how == "deaf":
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            time.sleep(seconds)
            raise
    else:
        await asyncio.sleep(seconds)
    return "Done."


def reply(messages):
    if messages[-1].type == "tool":
        asked = max(at for at, message in enumerate(messages) if message.type == "ai")
        return " ".join(message.text for message in messages[asked + 1 :])
    match messages[-1].text.split():
        case ["order", *numbers]:
            return [tool_call("get_order", order_id=int(number)) for number in numbers]
        case ["refund", number]:
            return tool_call("refund", order_id=int(number))
        case ["whoami"]:
            return tool_call("whoami")
        case ["dawdle", how, seconds]:
            return tool_call("dawdle", how=how, seconds=float(seconds))
        case ["count"]:
            return str(sum(message.type == "human" for message in messages))
        case ["raise"]:
            return ValueError("the shelf fell")
        case ["exit"]:
            return SystemExit(0)
        case ["disconnect"]:
            return ConnectionError("the provider hung up")
        case ["blank"]:
            return ""
        case words:
            return f"You said {' '.join(words)}."


model = ScriptedChatModel(reply, model_name="gpt-4o-mini")
graph = create_agent(model, [get_order, whoami, refund, dawdle], state_schema=ShopState)
