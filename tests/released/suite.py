"""The agent and cases from which the files in this folder were made."""

from langchain.agents import create_agent

from proctor import TestCase, Turn
from proctor.testing import ScriptedChatModel, tool_call

CASES = [
    TestCase("eta", "Where is order 7?", "Friday", max_steps=3, category="orders", metadata={"owner": "support"}),
    TestCase("loop", "Where is order 7?", "Friday", max_steps=1),
    TestCase("chat", turns=[Turn("Order 7?").expect_tool_call("lookup", {"order_id": 7}), Turn("Thanks", "Bye")]),
]
PRICING = {"input": 0.001, "output": 0.002}


def lookup(order_id: int) -> str:
    """Look an order up."""
    return "Friday"


def agent(*script):
    model = ScriptedChatModel(script or [tool_call("lookup", order_id=7), "Friday", "Bye"], usage=(100, 10))
    return create_agent(model, [lookup])
