"""Agents that go wrong on case 3: by name, the source, and the status and cause to be reported."""

AGENT = """
import asyncio, ctypes, os, re, sys, time

{prefix}def agent(number):
    {pause}(0.05)
    if number == 3:
        {fault}
    {pause}(0.05)
    return number
"""
GRAPH = """
import time
from langchain.agents import create_agent
from proctor.testing import ScriptedChatModel, tool_call

def fetch(number: int) -> int:
    "Fetch."
    time.sleep(600 * (number == 3))
    return number

def script(messages):
    return tool_call("fetch", number=int(messages[0].content)) if len(messages) == 1 else messages[-1].content

agent = create_agent(ScriptedChatModel(script, model_name=None), [fetch])
"""


def faulty(fault, is_async=False):
    prefix, pause = ("async ", "await asyncio.sleep") if is_async else ("", "time.sleep")
    return AGENT.format(prefix=prefix, pause=pause, fault=fault)


FAULTS = {
    "sleep": (faulty("time.sleep(600)"), "timeout", "Timed out after 1 s"),
    "spin": (faulty("while True: pass"), "timeout", "Timed out after 1 s"),
    "regex": (faulty("re.match('(a+)+$', 'a' * 60 + 'b')"), "timeout", "had to be killed"),
    "blocked loop": (faulty("time.sleep(600)", is_async=True), "timeout", "Timed out after 1 s"),
    "hung tool": (GRAPH, "timeout", "Timed out after 1 s"),
    "sys.exit": (faulty("sys.exit(0)"), "error", "SystemExit: 0"),
    "os._exit": (faulty("os._exit(0)"), "error", "exited with code 0"),
    "segfault": (faulty("ctypes.string_at(0)"), "error", "killed by SIGSEGV"),
}
