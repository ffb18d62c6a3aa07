"""The files that `proctor init` writes."""

import json
import os
import shlex
from pathlib import Path

from .._util.errors import ProctorError
from ..agents.langchain.project import Project
from ..config.schema import schema_text

_SUITE = """\
# yaml-language-server: $schema=suite.schema.json

# To evaluate your own agent, name it here: file.py:name, package.module:name, or a URL.
# It may be a function, sync or async, or a LangChain chain, chat model or graph. Paths are relative to this file.
agent: agent.py:agent

# Also CSV, Excel, JSON or JSON Lines.
cases: cases.yaml

# How an answer is compared with `expected`: exact, fuzzy, numeric, json, judge, ... or your own file.py:function.
scorer: exact

timeout: 30    # seconds per case
concurrency: 1 # cases in flight
repeats: 1     # attempts per case; more of them show which cases are flaky
"""

_CASES = """\
# Each case has an input, and checks on the answer, on the tool calls or on what they took.

- id: greeting
  input: Hello!
  contains: order number
  tools: [] # no tool may be called

- id: shipped-order
  input: Where is order 881?
  expected: Order 881 is shipped.
  tools:
    - {name: get_order, args: {order_id: 881}}
  max_steps: 3

- id: unknown-order
  input: Where is order 999?
  contains: cannot find
  not_contains: shipped
  tools: [get_order]
"""

_AGENT = '''\
"""A stand-in that needs no model. Call your own agent from `agent`, or name it in suite.yaml."""

import re

import proctor

ORDERS = {881: "shipped", 882: "being packed"}


def get_order(order_id: int) -> str | None:
    status = ORDERS.get(order_id)
    # LangChain's models and tools are traced with no help. Other calls are reported like this.
    proctor.record_tool_call("get_order", {"order_id": order_id}, output=status)
    return status


def agent(question: str) -> str:
    number = re.search(r"\\d+", question)
    if not number:
        return "Hello! What is your order number?"
    status = get_order(int(number[0]))
    return f"Order {number[0]} is {status}." if status else f"I cannot find order {number[0]}."
'''

_PROJECT_SUITE = """\
# yaml-language-server: $schema=suite.schema.json

# The graph is loaded as LangGraph's server loads it, with its env and its local dependencies.
agent: {agent}
{others}
# Also CSV, Excel, JSON or JSON Lines.
cases: cases.yaml

# The answer is the last message. If it is in a field of the graph's state, name that:
# answer_path: report

timeout: 120   # seconds per case
concurrency: 1 # cases in flight
repeats: 1     # attempts per case; more of them show which cases are flaky
"""

_PROJECT_CASES = """\
# Each case has an input, and checks on the answer, on the tool calls or on what they took.
# Replace this one with questions that your graph should answer. A graph that takes
# several keys is given a mapping, as in: input: {topic: tides, pages: 2}

- id: arithmetic
  input: What is 17 plus 25? Answer in digits.
  contains: "42"
  # tools: [search]           # calls that it must make
  # forbidden_tools: [refund] # and must not
  # max_steps: 20             # model calls and tool calls; the graph is stopped at this
"""


def write_starter(folder: Path) -> str:
    """Write the files, unless any of them is there already, and return what to tell the user."""
    project = next((file for file in (folder / "langgraph.json", Path("langgraph.json")) if file.is_file()), None)
    if project:
        files = {"suite.yaml": _suite_for(project, folder), "cases.yaml": _PROJECT_CASES}
    else:
        files = {"suite.yaml": _SUITE, "cases.yaml": _CASES, "agent.py": _AGENT}
    files["suite.schema.json"] = schema_text()
    if taken := [str(folder / name) for name in files if os.path.lexists(folder / name)]:
        other = shlex.quote(str(folder / "evals"))
        raise ProctorError(
            f"Nothing was written, because that would replace {', '.join(taken)}. "
            f"Name another folder, as in: proctor init {other}"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise ProctorError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    suite = shlex.quote(str(folder / "suite.yaml"))
    if project:
        changed, next_step = "the graph", f"Write your own cases in {folder / 'cases.yaml'}."
    else:
        changed = str(folder / "agent.py")
        next_step = f"To evaluate your own agent, name it in {folder / 'suite.yaml'}."
    return (
        f"Wrote {', '.join(str(folder / name) for name in files)}.\n\n"
        f"Run it:\n  proctor run {suite}\n"
        f"Change {changed}, and see whether that broke it:\n  proctor run {suite} --baseline latest\n"
        "Look at each case and its trace:\n  proctor report latest -o report.html\n"
        f"{next_step}"
    )


def _suite_for(project: Path, folder: Path) -> str:
    """For the project's first graph. The others are there as comments."""
    file = Path(os.path.relpath(project.resolve(), folder.resolve())).as_posix()
    first, *others = (json.dumps(f"{file}:{name}", ensure_ascii=False) for name in Project(str(project)).graphs)
    return _PROJECT_SUITE.format(agent=first, others="".join(f"# agent: {other}\n" for other in others))
