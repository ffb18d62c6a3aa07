"""Small real agents and tools, and a short way to run one case."""

from langchain.agents import create_agent
from langchain_core.tools import tool

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel


@tool
def lookup(order_id: int) -> str:
    """Look an order up."""
    return f"order {order_id} ships Friday"


def scripted(*replies, **fields):
    return ScriptedChatModel(list(replies), **{"usage": (100, 10), "model_name": "gpt-4o", **fields})


def agent_of(*replies, tools=(lookup,), **options):
    return create_agent(scripted(*replies), list(tools), **options)


def attempt(agent, given="go", *, settings=None, **case):
    """The result of one case, which passes as long as the agent answers and meets the case's own checks."""
    scorer = None if "expected_output" in case else lambda actual: True
    case = TestCase("case", **({} if "turns" in case else {"input_data": given}), **case)
    return EvalHarness(agent, **{"scorer": scorer, "retries": 0, **(settings or {})}).run_case(case)


def calls(result):
    return [(call.name, call.args, call.status) for call in result.tool_calls]


def notes(result):
    return " ".join(result.trace.notes)
