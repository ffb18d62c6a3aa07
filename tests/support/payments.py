"""A tool that must not run for real, in each of LangChain's forms. `paid` holds what it was really asked to send."""

from langchain_core.tools import BaseTool, tool

from proctor.testing import tool_call

PAY = tool_call("pay", amount=5)
SENT = {"pay": {"returns": "sent"}}
paid = []


@tool
def pay(amount: int) -> str:
    """Send money."""
    paid.append(amount)
    return "real"


@tool("pay")
async def async_pay(amount: int) -> str:
    """Send money."""
    paid.append(amount)


class Pay(BaseTool):
    name: str = "pay"
    description: str = "Send money."
    args_schema: type = pay.args_schema

    def _run(self, amount: int) -> str:
        paid.append(amount)
        return "real"
