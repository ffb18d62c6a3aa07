"""Tools that were made from a method or a partial, which the agent may also call directly."""

import functools

import pytest
from langchain_core.tools import Tool

from proctor import EvalHarness, TestCase


class Bank:
    def __init__(self):
        self.sent = []

    def pay(self, amount, currency="EUR"):
        self.sent.append(amount)
        return "real"


BINDINGS = {
    "method": lambda bank: bank.pay,
    "partial": lambda bank: functools.partial(Bank.pay, bank),
    "partial of a method": lambda bank: functools.partial(bank.pay, currency="USD"),
}
GUARDS = {"mocked": {"mock_tools": {"pay": {"returns": "sent"}}}, "forbidden": {"forbidden_tools": ["pay"]}}


def run(function, call, guard):
    tool = Tool("pay", function, "Send money.")

    def agent(question):
        return f"{tool.name}: {call()}"

    return EvalHarness(agent).run_case(TestCase("a", "Pay", "pay: real", **GUARDS[guard]))


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("binding", BINDINGS)
def test_a_direct_call_is_stopped_before_it_runs(binding, guard):
    bank = Bank()
    function = BINDINGS[binding](bank)
    assert not run(function, lambda: function(5), guard).passed
    assert bank.sent == []
    assert function(6) == "real"


def test_the_same_function_with_something_else_bound_is_not_the_tool():
    bank, other = Bank(), Bank()
    in_dollars = functools.partial(bank.pay, currency="USD")
    assert run(in_dollars, lambda: other.pay(5, "USD") and bank.pay(6, "EUR"), "mocked").passed
    assert (other.sent, bank.sent) == ([5], [6])
