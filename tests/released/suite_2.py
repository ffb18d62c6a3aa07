"""What the files in format-2 were made from, besides `suite` and `providers`."""

from langchain.agents import create_agent

from proctor import TestCase, current_fixture, record_retrieval
from proctor.testing import ScriptedChatModel, tool_call

MANUAL = " ".join(f"Rule {number} is rule number {number}." for number in range(1000))
CASES = [
    TestCase("long", "Cancel order 7", "Done", fixture="released.suite_2:shop", expected_state={"7": "cancelled"}),
    TestCase("finds", "Cancel order 7", documents=["manual.md"], mock_tools={"cancel": {"returns": "ok"}}),
    TestCase("forbidden", "Cancel order 7", forbidden_tools=["cancel"]),
]


def shop():
    return {str(number): "open" for number in range(500)}


def cancel(order_id: int) -> str:
    """Cancel an order."""
    current_fixture()[str(order_id)] = "cancelled"
    return MANUAL


def agent(*script):
    model = ScriptedChatModel(script or [tool_call("cancel", order_id=7), "Done"], usage=(100, 10))
    graph = create_agent(model, [cancel])

    def answer(question):
        record_retrieval(question, [{"source": "manual.md", "text": "Orders can be cancelled."}])
        return graph.invoke({"messages": [question]})["messages"][-1].text

    return answer
