"""A run freezes the garbage collector's older objects, and must not leave its own garbage for ever."""

import gc
import weakref

import pytest
from langchain.agents import create_agent

from proctor import EvalHarness, TestCase
from proctor.testing import ScriptedChatModel, tool_call
from proctor.tracing.recorder import current

CASES = [TestCase(f"c{number}", "Order 7?", "Friday") for number in range(3)]


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


def test_an_attempts_recorder_is_freed_as_it_ends(no_collections):
    recorders = []

    def lookup(order_id: int) -> str:
        """Look an order up."""
        return "Friday"

    graph = create_agent(ScriptedChatModel([tool_call("lookup", order_id=7), "Friday"]), [lookup])

    def agent(question):
        recorders.append(weakref.ref(current.get()))
        return graph.invoke({"messages": [question]})

    assert EvalHarness(agent).run_suite(CASES).passed == 3
    assert [recorder() for recorder in recorders[:2]] == [None, None]


def test_cycles_that_runs_leave_behind_are_collected(monkeypatch):
    class Answer:
        def __init__(self):
            self.itself = self

    left = []
    for _ in range(6):
        monkeypatch.setattr("proctor._util.garbage._blocks_in_use", 1)  # As if the heap had grown by a quarter.
        answer = Answer()
        left.append(weakref.ref(answer))
        EvalHarness(str).run_case(TestCase("a", "x", "x"))
        del answer
    assert [each() for each in left[:5]] == [None] * 5
