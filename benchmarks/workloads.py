"""Agents that turn text into upper case, each at another kind of cost."""

import time

WAIT_SECONDS = 0.1


def trivial_sync(text):
    return text.upper()


async def trivial_async(text):
    return text.upper()


def waiting_sync(text):
    time.sleep(WAIT_SECONDS)
    return text.upper()


async def waiting_async(text):
    import asyncio

    await asyncio.sleep(WAIT_SECONDS)
    return text.upper()


def cpu_bound(text):
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        sum(number * number for number in range(1000))
    return text.upper()


def build_graph():
    """A create_agent graph that makes two model calls and one tool call."""
    from langchain.agents import create_agent

    from proctor.testing import ScriptedChatModel, tool_call

    def upper(text: str) -> str:
        """Put the text in upper case."""
        return text.upper()

    def script(messages):
        return messages[-1].content if len(messages) > 1 else tool_call("upper", text=messages[0].content)

    sizes = iter(range(10**9))

    class Metered(ScriptedChatModel):
        def _reply(self, messages):
            self.usage = (100 + next(sizes), 10)  # No two calls alike, so that each has to be priced.
            return super()._reply(messages)

    graph = create_agent(Metered(script, model_name="gpt-4o-mini"), [upper])

    def agent(text):
        return graph.invoke({"messages": [("user", text)]})["messages"][-1].content

    return agent


def named(name):
    return build_graph() if name == "graph" else globals()[name]


def pairs(count):
    return [(f"case {number}", f"CASE {number}") for number in range(count)]
